package gosdk

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// tenant is one session on this replica. It keeps the SDK's view of the session
// in step with the stored one, which other replicas change too.
type tenant struct {
	host    *host
	session backend.Session
	token   atomic.Pointer[auth.TokenInfo] // the latest, for the handlers of replayed subscriptions
	link    atomic.Pointer[link]           // nil until there is something to tell the SDK
	left    atomic.Bool

	mu         sync.Mutex // guards the rest, and is held while the SDK catches up
	synced     uint64     // the version of the state that the SDK has
	level      string
	subscribed map[string]bool
	// pending counts the requests that change a setting here and that the
	// transport has yet to record. Till then the stored value is the older one.
	pending map[setting]int
}

// setting is the log level, or the subscription to one URI.
type setting struct {
	isLevel bool
	uri     string
}

func (t *tenant) handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if token := auth.TokenInfoFromContext(ctx); token != nil {
		t.token.Store(token)
	}
	if isSessionless(t.session) {
		return t.handleSessionless(ctx, req)
	}
	l, err := t.sync(true)
	if err != nil {
		return nil, err
	}
	if l.dismissed.Load() { // ending the session has failed, or is under way
		return nil, errors.Join(backend.ErrClosed, t.session.Terminate(ctx))
	}
	if req.ID == nil {
		if req.Method == protocol.MethodInitialized && t.session.State().Initialized {
			return nil, nil // the SDK cannot know of a first one that went to another replica
		}
		l.notify(ctx, req)
		return nil, nil
	}
	switch req.Method {
	case protocol.MethodInitialize:
		result, err := l.call(ctx, req)
		if err == nil {
			l.initialized.Store(true)
		}
		return result, err
	case protocol.MethodSetLevel, protocol.MethodSubscribe, protocol.MethodUnsubscribe:
		return t.change(ctx, l, req)
	}
	return l.call(ctx, req)
}

func (t *tenant) change(ctx context.Context, l *link, req *backend.Request) (json.RawMessage, error) {
	key := setting{isLevel: req.Method == protocol.MethodSetLevel, uri: req.Name}
	t.mu.Lock()
	if t.pending == nil {
		t.pending = map[setting]int{}
	}
	t.pending[key]++
	t.mu.Unlock()

	result, err := l.call(ctx, req)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.note(req)
	}
	// The transport ends the context once it has recorded the change, but a
	// wrapper may do so sooner. So an accepted change stands until the state moves.
	version := t.session.State().Version
	context.AfterFunc(ctx, func() {
		t.mu.Lock()
		if t.pending[key]--; t.pending[key] == 0 {
			delete(t.pending, key)
		}
		if err != nil || t.session.State().Version != version {
			t.synced = 0 // a sync may have passed over this setting
		}
		t.mu.Unlock()
		_, _ = t.sync(false) // the next request tries again
	})
	return result, err
}

// note remembers a change that the SDK has been given.
func (t *tenant) note(req *backend.Request) {
	switch req.Method {
	case protocol.MethodSetLevel:
		t.level = jsonrpc.StringMember(req.Params, "level")
	case protocol.MethodUnsubscribe:
		delete(t.subscribed, req.Name)
	default:
		if t.subscribed == nil {
			t.subscribed = map[string]bool{}
		}
		t.subscribed[req.Name] = true
	}
}

// sync brings the SDK up to the stored state and returns the link. Unless one is
// needed, a session that has not initialized gets none: it may be a plain EventSource.
func (t *tenant) sync(needLink bool) (*link, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state, l := t.session.State(), t.link.Load()
	restorable := state.InitializeParams != nil
	switch {
	case t.left.Load():
		return nil, backend.ErrClosed
	case isSessionless(t.session), l != nil && state.Version == t.synced, l == nil && !restorable && !needLink:
		return l, nil
	case l == nil, restorable && !l.initialized.Load():
		var err error
		if l, err = t.reconnect(state); err != nil {
			return nil, err
		}
	}

	if state.LogLevel != t.level && state.LogLevel != "" && t.pending[setting{isLevel: true}] == 0 {
		t.replay(l, protocol.MethodSetLevel, "level", state.LogLevel)
	}
	for _, uri := range state.Subscriptions {
		if !t.subscribed[uri] && t.pending[setting{uri: uri}] == 0 {
			t.replay(l, protocol.MethodSubscribe, "uri", uri)
		}
	}
	for _, uri := range slices.Collect(maps.Keys(t.subscribed)) {
		if _, kept := slices.BinarySearch(state.Subscriptions, uri); !kept && t.pending[setting{uri: uri}] == 0 {
			t.replay(l, protocol.MethodUnsubscribe, "uri", uri)
		}
	}
	t.synced = state.Version
	return l, nil
}

func (t *tenant) reconnect(state backend.State) (*link, error) {
	restored, err := restore(state)
	if err != nil {
		return nil, err
	}
	l, err := t.host.connect(t.session, restored)
	if err != nil {
		return nil, err
	}
	l.initialized.Store(restored != nil)
	t.level, t.subscribed = state.LogLevel, nil
	if old := t.link.Swap(l); old != nil {
		old.abandon()
	}
	if t.left.Load() { // leave may have missed the new link
		l.abandon()
		return nil, backend.ErrClosed
	}
	return l, nil
}

// replay gives the SDK a change that it accepted on another replica. If it
// refuses here, it is asked again when the session next changes.
func (t *tenant) replay(l *link, method, key, value string) {
	req := &backend.Request{Method: method, Name: value, Params: jsonrpc.WithMember(nil, key, jsonrpc.AppendString(nil, value))}
	extra := mcp.RequestExtra{TokenInfo: t.token.Load(), Header: http.Header{}, CloseSSEStream: func(mcp.CloseSSEStreamArgs) {}}
	if _, err := l.run(&call{ctx: context.Background(), request: req, extra: extra, replay: true}); err == nil {
		t.note(req)
	}
}

// leave does not take the lock, whose holder may be waiting for the link to close.
func (t *tenant) leave() {
	t.left.Store(true)
	if l := t.link.Load(); l != nil {
		l.abandon()
	}
}
