package gosdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// errRejected has the one code with which Write may fail and leave the SDK's connection alive.
var errRejected = &sdkrpc.Error{Code: -32005, Message: "rejected by transport"}

// errNoRequests has the code that makes the SDK's keep-alive stop, where any other
// would make it close the connection and lose the response.
var errNoRequests = &sdkrpc.Error{Code: sdkrpc.CodeMethodNotFound, Message: "a request without a session cannot make requests"}

// sender is a request's client or a session.
type sender interface {
	Notify(ctx context.Context, method string, params json.RawMessage) error
	Call(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
}

func (l *link) Write(ctx context.Context, message sdkrpc.Message) error {
	switch message := message.(type) {
	case *sdkrpc.Response:
		if message.ID == barrierID {
			l.queue.handled <- struct{}{}
		} else if c := l.unregister(message.ID); c != nil {
			c.answered.Store(true)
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
	c := l.callOf(ctx)
	if l.session == nil {
		return sendWithoutSession(ctx, c, message)
	}
	if message.IsCall() && isSessionless(l.session) {
		return refuseRequest(ctx)
	}
	var to sender = l.session
	switch {
	case c == nil && isChange(message.Method):
		return l.session.NotifyOnce(ctx, message.Method, message.Params)
	case c != nil && !c.isOutlived():
		to = c.request.Client
	}
	if !message.IsCall() {
		return to.Notify(ctx, message.Method, message.Params)
	}
	go l.ask(ctx, to, message)
	return nil
}

func sendWithoutSession(ctx context.Context, c *call, message *sdkrpc.Request) error {
	switch {
	case message.IsCall():
		return refuseRequest(ctx)
	case isChange(message.Method) && jsonrpc.Member(jsonrpc.Member(message.Params, "_meta"), protocol.MetaSubscription) == nil:
		return nil // the SDK takes a connection that has yet to say its revision for an older client's
	case c == nil:
		return backend.ErrClosed
	case message.Method == protocol.MethodAcknowledged:
		c.acknowledged.Store(true)
	}
	return c.request.Notify(ctx, message.Method, c.nameSubscription(message.Params))
}

// refuseRequest returns the error for a request to a client that has no session to answer in.
func refuseRequest(ctx context.Context) error {
	if ctx.Value(callKey{}) == nil {
		return errNoRequests
	}
	return errors.New(errNoRequests.Message) // a tool that passes the error on must not seem to be missing
}

// nameSubscription puts the id that the client sent in the params or the result
// of a subscription, which the SDK has named by its own id for the call.
func (c *call) nameSubscription(object json.RawMessage) json.RawMessage {
	if c.request.Method != protocol.MethodListen {
		return object
	}
	meta := jsonrpc.Member(object, "_meta")
	if jsonrpc.Member(meta, protocol.MetaSubscription) == nil {
		return object
	}
	return jsonrpc.WithMember(object, "_meta", jsonrpc.WithMember(meta, protocol.MetaSubscription, c.request.ID))
}

// isOutlived reports whether work that goes on after its call may still write.
// HTTP+SSE has one stream for everything, so there the SDK lets it.
func (c *call) isOutlived() bool {
	return c.answered.Load() && c.request.HTTP.URL.Query().Has(protocol.QuerySession)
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
	if len(l.calls) == 0 {
		return nil
	}
	return l.calls[0]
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
	} else if errors.Is(response.Error, backend.ErrClosed) {
		response.Error = fmt.Errorf("%w: %w", mcp.ErrConnectionClosed, response.Error)
	}
	_ = l.deliver(ctx, response) // if that fails, the SDK has stopped waiting
}
