package sdkconn

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/auth"
	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/internal/adapter"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// call is a request that the SDK has yet to answer.
type call struct {
	conn     *Conn
	ctx      context.Context
	request  *backend.Request
	message  sdkrpc.Request
	extra    mcp.RequestExtra
	replay   bool  // it repeats what the server has accepted on another replica
	panicked error // is set before the response is sent
	answered atomic.Bool
	response chan *sdkrpc.Response

	acknowledged atomic.Bool // it is a subscription that the SDK has accepted
}

func extraOf(ctx context.Context, req *backend.Request) mcp.RequestExtra {
	return mcp.RequestExtra{TokenInfo: auth.TokenInfoFromContext(ctx), Header: req.HTTP.Header}
}

// outcome converts a response as the SDK does when it encodes one.
func (c *call) outcome(response *sdkrpc.Response) (json.RawMessage, error) {
	if c.panicked != nil {
		return nil, c.panicked
	}
	if response.Error == nil {
		return c.withClientSubscriptionID(response.Result), nil
	}
	failure := &backend.Error{Code: backend.CodeInternalError, Message: response.Error.Error()}
	if wire, ok := errors.AsType[*sdkrpc.Error](response.Error); ok {
		failure.Code = int(wire.Code)
		if error(wire) == response.Error { //nolint:errorlint // the data of a wrapped error may be another server's
			failure.Data = wire.Data
		}
	}
	return nil, failure
}

// outcomeAfterClose is the outcome of a call whose connection closed before the response came.
// ServerSession.Close drops the result of a subscription, so it is rebuilt here: the client needs
// it to see that the subscription ended gracefully.
func (c *call) outcomeAfterClose() (json.RawMessage, error) {
	if !c.acknowledged.Load() {
		return nil, &backend.Error{Code: backend.CodeInternalError, Message: "the session ended before the call did"}
	}
	meta := jsonrpc.WithMember(nil, protocol.MetaSubscription, c.request.ID)
	return jsonrpc.WithMember([]byte(`{"resultType":"complete"}`), "_meta", meta), nil
}

// withClientSubscriptionID puts the client's request id in the params or the result of a
// subscription. The SDK wrote the id that it knows, which may be a generated one.
func (c *call) withClientSubscriptionID(object json.RawMessage) json.RawMessage {
	if c.request.Method != protocol.MethodListen {
		return object
	}
	return adapter.WithSubscriptionID(object, c.request.ID)
}

// usesSessionStream reports whether the call's messages now go to the session's stream. That is so
// for an answered call under HTTP+SSE, which has one stream for everything. There the SDK lets
// work that continues after its call keep writing.
func (c *call) usesSessionStream() bool {
	return c.answered.Load() && c.request.HTTP.URL.Query().Has(protocol.QuerySession)
}

// serve runs the handlers of a call with the transport's context. The argument sdk is the SDK's
// context.
func (c *call) serve(sdk context.Context, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err // cancelled while it waited behind a notification
	}
	growStack(0)
	var ctx context.Context = &callContext{Context: c.ctx, sdk: context.WithValue(context.WithoutCancel(sdk), callKey{}, c)}
	if deadline, ok := sdk.Deadline(); ok { // set by a middleware that was added after this one
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if method == protocol.MethodListen { // ServerSession.Close cancels subscriptions through the SDK's context, and waits for them.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(sdk, cancel)()
	}
	return next(ctx, method, req)
}

// callContext is the transport's context, with the values that the SDK needs.
type callContext struct {
	context.Context
	sdk context.Context
}

// callKey is the context key for the call whose handler is running.
type callKey struct{}

func (c *callContext) Value(key any) any {
	if value := c.sdk.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// growStack makes the runtime grow this goroutine's stack to 8 KiB now. The SDK starts a goroutine
// for each call, which soon needs that much, and growing costs more the more frames there are to move.
// That is about a tenth of a small call. The argument only keeps the compiler from removing the array.
//
//go:noinline
func growStack(index int) byte {
	var frame [3 << 10]byte
	return frame[index]
}
