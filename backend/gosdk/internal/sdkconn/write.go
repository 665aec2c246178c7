package sdkconn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/internal/adapter"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// errRejected wraps every error of Write. With any other code the SDK would close the connection.
var errRejected = &sdkrpc.Error{Code: -32005, Message: "rejected by transport"}

// errNoRequests has the code that makes the SDK stop its keep-alive pings. With any other code a
// failed ping would close the connection and lose the response.
var errNoRequests = &sdkrpc.Error{Code: sdkrpc.CodeMethodNotFound, Message: "a request without a session cannot make requests"}

// sender sends messages to the client, on the stream of either a request or a session.
type sender interface {
	Notify(ctx context.Context, method string, params json.RawMessage) error
	Call(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
}

// Write implements [mcp.Connection]. It gives a response to the call that waits for it, and sends
// any other message to the client.
func (conn *Conn) Write(ctx context.Context, message sdkrpc.Message) error {
	switch message := message.(type) {
	case *sdkrpc.Response:
		if message.ID == barrierID {
			conn.queue.handled <- struct{}{}
		} else if c := conn.unregister(message.ID); c != nil {
			c.answered.Store(true)
			c.response <- message
		}
	case *sdkrpc.Request:
		if err := conn.send(ctx, message); err != nil {
			return fmt.Errorf("%w: %w", errRejected, err)
		}
	}
	return nil
}

func (conn *Conn) send(ctx context.Context, message *sdkrpc.Request) error {
	if message.Method == protocol.MethodCancelled {
		return nil // It names the SDK's id. The transport sends its own cancellation when the call's context ends.
	}
	c := conn.callOf(ctx)
	if conn.session == nil {
		return sendWithoutSession(ctx, c, message)
	}
	if message.Method == "ping" && c == nil && adapter.IsOneCall(conn.session) { // the keep-alive; the transport judges other requests
		return refuseRequest(ctx)
	}
	var to sender = conn.session
	switch {
	case c == nil && adapter.IsChange(message.Method):
		return conn.session.NotifyOnce(ctx, message.Method, message.Params)
	case c != nil && !c.usesSessionStream():
		to = c.request.Client
	}
	if !message.IsCall() {
		return to.Notify(ctx, message.Method, message.Params)
	}
	go conn.callClient(ctx, to, message)
	return nil
}

func sendWithoutSession(ctx context.Context, c *call, message *sdkrpc.Request) error {
	switch {
	case message.IsCall():
		return refuseRequest(ctx)
	case adapter.IsChange(message.Method) && adapter.SubscriptionID(message.Params) == nil:
		return nil // The client did not subscribe. The SDK assumes an older revision until it has seen a request.
	case c == nil:
		return backend.ErrClosed
	case message.Method == protocol.MethodAcknowledged:
		c.acknowledged.Store(true)
	}
	return c.request.Notify(ctx, message.Method, c.withClientSubscriptionID(message.Params))
}

// refuseRequest returns the error for a request to a client without a session, which could not
// answer.
func refuseRequest(ctx context.Context) error {
	if ctx.Value(callKey{}) == nil {
		return errNoRequests
	}
	return errors.New(errNoRequests.Message) // Drop the code, or a tool that returns this error would answer "method not found".
}

// callOf returns the call that an outgoing message belongs to, or nil.
func (conn *Conn) callOf(ctx context.Context) *call {
	if c, ok := ctx.Value(callKey{}).(*call); ok && c.conn == conn { // a tool may write to other sessions
		return c
	}
	if conn.session != nil {
		return nil
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if len(conn.calls) == 0 {
		return nil
	}
	return conn.calls[0]
}

// callClient sends the SDK's request to the client, under an id that is unique across replicas,
// and delivers the response under the SDK's id. It returns early if ctx or the session ends.
func (conn *Conn) callClient(ctx context.Context, to sender, request *sdkrpc.Request) {
	response := &sdkrpc.Response{ID: request.ID}
	response.Result, response.Error = to.Call(ctx, request.Method, request.Params)
	if failure, ok := errors.AsType[*backend.Error](response.Error); ok {
		response.Error = &sdkrpc.Error{Code: int64(failure.Code), Message: failure.Message, Data: failure.Data}
	} else if errors.Is(response.Error, backend.ErrClosed) {
		response.Error = fmt.Errorf("%w: %w", mcp.ErrConnectionClosed, response.Error)
	}
	_ = conn.deliver(ctx, response) // if that fails, the SDK has stopped waiting
}
