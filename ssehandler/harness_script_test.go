package ssehandler_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpsse/mcpsse/backend"
)

// script is a backend whose methods do what their params say:
//
//	initialize            accepts the proposed revision
//	echo                  returns its params
//	count {n, ms, pad}    sends progress 1..n, each after ms and with pad more bytes, and returns {"counted":n}
//	sleep {ms}            returns {} after ms
//	hold {n}              counts to n, then waits for the test: see script.held
//	ask {method}          calls the client (roots/list by default) and returns its answer
//	fail {code}           returns a backend.Error with that code, or a plain error for 0
//	panic                 panics
//	subscriptions/listen  acknowledges the filter that it is given, and waits for its end
//
// It accepts notifications, ping, logging/setLevel and resources/(un)subscribe,
// and answers the rest with -32601. A test adds or replaces methods with on.
type script struct {
	holds chan *heldCall

	mu      sync.Mutex
	methods map[string]backend.HandlerFunc
	seen    []*backend.Request
}

// heldCall is a running call of the method hold. The test may speak through its Request.
type heldCall struct {
	*backend.Request
	ctx      context.Context
	released chan struct{}
}

// release lets the call return {"released":true}.
func (h *heldCall) release() { close(h.released) }

func newScript() *script {
	return &script{holds: make(chan *heldCall, 1024), methods: map[string]backend.HandlerFunc{}}
}

func (s *script) on(method string, handle backend.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.methods[method] = handle
}

// held returns the next call of hold, once it has begun to wait.
func (s *script) held(t *testing.T) *heldCall {
	t.Helper()
	return receive(t, s.holds)
}

// requests returns the requests and notifications of one method so far.
func (s *script) requests(method string) (requests []*backend.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, req := range s.seen {
		if req.Method == method {
			requests = append(requests, req)
		}
	}
	return requests
}

type scriptParams struct {
	N, Ms, Pad, Code int
	Method           string
	Notifications    json.RawMessage
}

func (s *script) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	s.mu.Lock()
	s.seen = append(s.seen, req)
	custom := s.methods[req.Method]
	s.mu.Unlock()
	if custom != nil {
		return custom(ctx, req)
	}
	var p scriptParams
	_ = json.Unmarshal(req.Params, &p) // echo takes any params
	switch req.Method {
	case "initialize":
		return fmt.Appendf(nil, `{"protocolVersion":%q,"capabilities":{},"serverInfo":{"name":"script","version":"1"}}`, req.Revision), nil
	case "echo":
		return req.Params, nil
	case "count":
		return fmt.Appendf(nil, `{"counted":%d}`, p.N), p.count(ctx, req)
	case "sleep":
		return nil, p.sleep(ctx)
	case "hold":
		return s.hold(ctx, req, p)
	case "ask":
		return req.Call(ctx, cmp.Or(p.Method, "roots/list"), nil)
	case "fail":
		if p.Code == 0 {
			return nil, errors.New("a private cause")
		}
		return nil, &backend.Error{Code: p.Code, Message: "failed as asked"}
	case "panic":
		panic("panicked as asked")
	case "subscriptions/listen":
		err := req.Notify(ctx, "notifications/subscriptions/acknowledged",
			fmt.Appendf(nil, `{"notifications":%s}`, cmp.Or(string(p.Notifications), "{}")))
		if err == nil {
			<-ctx.Done()
		}
		return nil, cmp.Or(err, ctx.Err())
	case "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe":
		return nil, nil
	}
	if req.ID == nil {
		return nil, nil
	}
	return nil, &backend.Error{Code: backend.CodeMethodNotFound, Message: "no such method"}
}

func (s *script) hold(ctx context.Context, req *backend.Request, p scriptParams) (json.RawMessage, error) {
	if err := p.count(ctx, req); err != nil {
		return nil, err
	}
	held := &heldCall{Request: req, ctx: ctx, released: make(chan struct{})}
	s.holds <- held
	select {
	case <-held.released:
		return json.RawMessage(`{"released":true}`), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p scriptParams) count(ctx context.Context, req *backend.Request) error {
	pad := ""
	if p.Pad > 0 {
		pad = `,"message":"` + strings.Repeat("x", p.Pad) + `"`
	}
	for i := 1; i <= p.N; i++ {
		if err := p.sleep(ctx); err != nil {
			return err
		}
		if err := req.Notify(ctx, "notifications/progress", fmt.Appendf(nil, `{"progress":%d%s}`, i, pad)); err != nil {
			return err
		}
	}
	return nil
}

func (p scriptParams) sleep(ctx context.Context) error {
	if p.Ms > 0 {
		select {
		case <-time.After(time.Duration(p.Ms) * time.Millisecond):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
