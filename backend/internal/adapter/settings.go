package adapter

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// Settings keeps the log level and the subscriptions that a server has for a session in step with
// the stored session, which other replicas change too. It is safe for concurrent use.
type Settings struct {
	session backend.Session
	replay  func(*backend.Request) error

	mu         sync.Mutex // guards the rest, and is held while the server catches up
	synced     uint64     // the version of the state that the server has
	level      string
	subscribed map[string]bool
	// pending counts the requests that have changed a setting here but are not stored
	// yet. While there are any, the stored value is out of date.
	pending map[setting]int
}

// setting is the log level, or the subscription to one URI.
type setting struct {
	isLevel bool
	uri     string
}

// NewSettings returns the settings of a server that has the given log level and no subscriptions.
// The func replay gives the server a change that it accepted on another replica, as a request with
// only Method, Name and Params. If that fails, it is tried again when the session next changes.
func NewSettings(session backend.Session, level string, replay func(*backend.Request) error) *Settings {
	return &Settings{session: session, level: level, replay: replay}
}

// Serve returns what handle returns for a request of the session. If the request sets the log level
// or changes a subscription, Sync leaves that setting alone until the transport has stored the change.
func (s *Settings) Serve(ctx context.Context, req *backend.Request, handle backend.HandlerFunc) (json.RawMessage, error) {
	switch req.Method {
	case protocol.MethodSetLevel, protocol.MethodSubscribe, protocol.MethodUnsubscribe:
		return s.change(ctx, req, handle)
	}
	return handle(ctx, req)
}

func (s *Settings) change(ctx context.Context, req *backend.Request, handle backend.HandlerFunc) (json.RawMessage, error) {
	key := setting{isLevel: req.Method == protocol.MethodSetLevel, uri: req.Name}
	s.mu.Lock()
	if s.pending == nil {
		s.pending = map[setting]int{}
	}
	s.pending[key]++
	s.mu.Unlock()

	result, err := handle(ctx, req)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.remember(req)
	}
	// The transport ends ctx after it has stored the change, but a wrapper may end it
	// sooner. So an accepted change is kept until the stored version changes.
	version := s.session.State().Version
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		if s.pending[key]--; s.pending[key] == 0 {
			delete(s.pending, key)
		}
		if err != nil || s.session.State().Version != version {
			s.synced = 0 // A sync may have skipped this setting, so force another.
		}
		s.mu.Unlock()
		s.Sync()
	})
	return result, err
}

// remember records a change that the server has accepted.
func (s *Settings) remember(req *backend.Request) {
	switch req.Method {
	case protocol.MethodSetLevel:
		s.level = jsonrpc.StringMember(req.Params, "level")
	case protocol.MethodUnsubscribe:
		delete(s.subscribed, req.Name)
	default:
		if s.subscribed == nil {
			s.subscribed = map[string]bool{}
		}
		s.subscribed[req.Name] = true
	}
}

// Sync updates the server to the stored state.
func (s *Settings) Sync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.session.State()
	if state.Version == s.synced {
		return
	}
	if state.LogLevel != s.level && state.LogLevel != "" && s.pending[setting{isLevel: true}] == 0 {
		s.apply(protocol.MethodSetLevel, "level", state.LogLevel)
	}
	for _, uri := range state.Subscriptions {
		if !s.subscribed[uri] && s.pending[setting{uri: uri}] == 0 {
			s.apply(protocol.MethodSubscribe, "uri", uri)
		}
	}
	for uri := range s.subscribed {
		if _, kept := slices.BinarySearch(state.Subscriptions, uri); !kept && s.pending[setting{uri: uri}] == 0 {
			s.apply(protocol.MethodUnsubscribe, "uri", uri)
		}
	}
	s.synced = state.Version
}

func (s *Settings) apply(method, key, value string) {
	req := &backend.Request{Method: method, Name: value, Params: jsonrpc.WithMember(nil, key, jsonrpc.AppendString(nil, value))}
	if s.replay(req) == nil {
		s.remember(req)
	}
}
