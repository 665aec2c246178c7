package gosdk

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/auth"
	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// link is one connection to the SDK, as its [mcp.Transport] and [mcp.Connection].
// This file is the way in; write.go is the way out.
type link struct {
	session  backend.Session // nil if the link serves one request without a session
	sdk      *mcp.ServerSession
	incoming chan sdkrpc.Message
	closed   chan struct{}
	closing  sync.Once

	// initialized says that initialize went through this link, or that it was restored with its params.
	initialized atomic.Bool
	// dismissed says that the application has closed the ServerSession.
	dismissed atomic.Bool
	queue     queue

	mu      sync.Mutex
	calls   []*call // few: the transport bounds a session's
	renamed int
}

// call is a request that is with the SDK.
type call struct {
	link     *link
	ctx      context.Context
	request  *backend.Request
	message  sdkrpc.Request
	extra    mcp.RequestExtra
	replay   bool  // it repeats what the server has accepted on another replica
	panicked error // written before the response is
	answered atomic.Bool
	response chan *sdkrpc.Response

	acknowledged atomic.Bool // it is a subscription that the SDK has accepted
}

func newLink(session backend.Session) *link {
	return &link{
		session: session, incoming: make(chan sdkrpc.Message, 1), closed: make(chan struct{}),
		queue: queue{handled: make(chan struct{}, 1)},
	}
}

func (l *link) Connect(context.Context) (mcp.Connection, error) { return l, nil }

// SupportsProtocolVersion keeps server/discover to what the transport serves.
func (l *link) SupportsProtocolVersion(name string) bool { return isKnownRevision(name) }

func (l *link) SessionID() string {
	if l.session == nil {
		return ""
	}
	return l.session.ID()
}

func (l *link) Read(context.Context) (sdkrpc.Message, error) {
	select {
	case message := <-l.incoming:
		return message, nil
	case <-l.closed:
		return nil, io.EOF
	}
}

// Close is the SDK's. If the link is still in use, the application has closed
// the ServerSession, which ends the session as it does behind the SDK's handler.
func (l *link) Close() error {
	if l.shut() && l.session != nil {
		l.dismissed.Store(true)
		// The SDK holds its connection's lock, and ending the session comes back here.
		go l.session.Terminate(context.Background()) //nolint:errcheck // the session's next request tries again
	}
	return nil
}

// shut makes the SDK wind the connection down, and reports whether it was open.
func (l *link) shut() (wasOpen bool) {
	l.closing.Do(func() {
		wasOpen = true
		close(l.closed)
	})
	return wasOpen
}

// abandon closes the link without ending the session, or waiting for its handlers.
func (l *link) abandon() {
	l.shut()
	go l.sdk.Close() //nolint:errcheck // it stops the SDK's keep-alive, and reports only our own Close
}

func (l *link) deliver(ctx context.Context, message sdkrpc.Message) error {
	select {
	case l.incoming <- message: // nearly always, and a lone case is far cheaper than a choice
		return nil
	default:
	}
	select {
	case l.incoming <- message:
		return nil
	case <-l.closed:
		return backend.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func extraOf(ctx context.Context, req *backend.Request) mcp.RequestExtra {
	return mcp.RequestExtra{TokenInfo: auth.TokenInfoFromContext(ctx), Header: req.HTTP.Header}
}

// call hands the SDK a request and waits for its handler to return. The handler
// sees ctx, so that needs no cancellation of its own.
func (l *link) call(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	c := &call{ctx: ctx, request: req, extra: extraOf(ctx, req)}
	c.extra.CloseSSEStream = func(args mcp.CloseSSEStreamArgs) { req.Disconnect(args.RetryAfter) }
	return l.run(c)
}

func (l *link) run(c *call) (json.RawMessage, error) {
	c.link, c.response = l, make(chan *sdkrpc.Response, 1)
	c.message = sdkrpc.Request{Method: c.request.Method, Params: c.request.Params, Extra: &c.extra}
	l.register(c)
	if !l.queue.holdBack(&c.message) {
		if err := l.deliver(c.ctx, &c.message); err != nil {
			l.unregister(c.message.ID)
			return nil, err
		}
	}
	select {
	case response := <-c.response:
		return c.outcome(response)
	case <-l.closed:
		select {
		case response := <-c.response:
			return c.outcome(response)
		default:
			return c.unanswered()
		}
	}
}

// unanswered is the outcome of a call whose link has closed first. ServerSession.Close
// drops the result of a subscription, which is what tells the client of a graceful end.
func (c *call) unanswered() (json.RawMessage, error) {
	if !c.acknowledged.Load() {
		return nil, &backend.Error{Code: backend.CodeInternalError, Message: "the session ended before the call did"}
	}
	meta := jsonrpc.WithMember(nil, protocol.MetaSubscription, c.request.ID)
	return jsonrpc.WithMember([]byte(`{"resultType":"complete"}`), "_meta", meta), nil
}

// outcome converts a response as the SDK does when it encodes one.
func (c *call) outcome(response *sdkrpc.Response) (json.RawMessage, error) {
	if c.panicked != nil {
		return nil, c.panicked
	}
	if response.Error == nil {
		return c.nameSubscription(response.Result), nil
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

// register gives c the id under which the SDK is to know it. That is the client's
// own, unless it is in flight, which the SDK refuses and real clients do, or is
// an integer that the SDK cannot hold.
func (l *link) register(c *call) {
	var id sdkrpc.ID
	if text, ok := jsonrpc.String(c.request.ID); ok {
		id, _ = sdkrpc.MakeID(text)
	} else if digits, _ := jsonrpc.Integer(c.request.ID); fitsInt64(digits) { // MakeID would round any other
		id, _ = sdkrpc.MakeID(json.Number(digits))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for !id.IsValid() || id == barrierID || l.index(id) >= 0 {
		l.renamed++
		id, _ = sdkrpc.MakeID("mcpsse-" + strconv.Itoa(l.renamed))
	}
	c.message.ID, l.calls = id, append(l.calls, c)
}

func (l *link) index(id sdkrpc.ID) int {
	return slices.IndexFunc(l.calls, func(c *call) bool { return c.message.ID == id })
}

func fitsInt64(digits string) bool {
	_, err := strconv.ParseInt(digits, 10, 64)
	return err == nil
}

func (l *link) unregister(id sdkrpc.ID) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.index(id)
	if i < 0 {
		return nil
	}
	c := l.calls[i]
	l.calls = slices.Delete(l.calls, i, i+1)
	return c
}

// find returns the call behind a request that the SDK has decoded, or nil.
func (l *link) find(req mcp.Request) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := l.index(req.GetID()); i >= 0 && req.GetExtra() == &l.calls[i].extra {
		return l.calls[i]
	}
	return nil
}
