package gosdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// errRejected has the one code with which Write may fail and leave the SDK's connection alive.
var errRejected = &sdkrpc.Error{Code: -32005, Message: "rejected by transport"}

// sender is a request's client or a session.
type sender interface {
	Notify(ctx context.Context, method string, params json.RawMessage) error
	Call(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
}

func (l *link) Write(ctx context.Context, message sdkrpc.Message) error {
	switch message := message.(type) {
	case *sdkrpc.Response:
		if c := l.unregister(message.ID); c != nil {
			c.response <- message
		}
	case *sdkrpc.Request:
		if err := l.send(ctx, message); err != nil {
			return fmt.Errorf("%w: %w", errRejected, err)
		}
	}
	return nil
}

func (l *link) send(ctx context.Context, message *sdkrpc.Request) error {
	if message.Method == protocol.MethodCancelled {
		return nil // it has the SDK's id; the transport sends its own when the call's context ends
	}
	var to sender = l.session
	c := l.callOf(ctx)
	switch changed := isChange(message.Method); {
	case changed && l.session != nil && c == nil:
		return l.session.NotifyOnce(ctx, message.Method, message.Params)
	case changed && l.session == nil && (c == nil || c.request.Method != protocol.MethodListen):
		return nil // the SDK takes a connection that has yet to say its revision for an older client's
	case c != nil:
		to = c.request.Client
	case l.session == nil:
		return backend.ErrClosed
	}
	if !message.IsCall() {
		return to.Notify(ctx, message.Method, message.Params)
	}
	if l.session == nil {
		return errors.New("a request without a session cannot make requests")
	}
	go l.ask(ctx, to, message)
	return nil
}

// callOf returns the call in whose course a message is written, or nil.
func (l *link) callOf(ctx context.Context) *call {
	if c, ok := ctx.Value(callKey{}).(*call); ok && c.link == l { // a tool may write to other sessions
		return c
	}
	if l.session != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, only := range l.calls {
		return only
	}
	return nil
}

// isChange reports whether the SDK sends that notification to all its sessions,
// so that the same change made on every replica would reach a client many times.
func isChange(method string) bool {
	switch method {
	case protocol.MethodToolsChanged, protocol.MethodPromptsChanged, protocol.MethodResourcesChanged, protocol.MethodResourceUpdated:
		return true
	}
	return false
}

// ask puts the SDK's request to the client under an id that is unique across
// replicas, and gives the answer the SDK's id again. It ends with ctx or the session.
func (l *link) ask(ctx context.Context, to sender, request *sdkrpc.Request) {
	response := &sdkrpc.Response{ID: request.ID}
	response.Result, response.Error = to.Call(ctx, request.Method, request.Params)
	if failure, ok := errors.AsType[*backend.Error](response.Error); ok {
		response.Error = &sdkrpc.Error{Code: int64(failure.Code), Message: failure.Message, Data: failure.Data}
	}
	_ = l.deliver(ctx, response) // if that fails, the SDK has stopped waiting
}
