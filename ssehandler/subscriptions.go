package ssehandler

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/shrinking"
)

var errTooSlow = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "notifications were lost because the client read too slowly: listen again"}

// subscriptions are this replica's subscriptions/listen streams. The backend
// serves them; the core overhears what it acknowledges, to add broadcasts.
type subscriptions struct {
	mu   sync.RWMutex
	open shrinking.Map[*call, *subscription]
}

type subscription struct {
	call      *call
	Tools     bool     `json:"toolsListChanged"`
	Prompts   bool     `json:"promptsListChanged"`
	Resources bool     `json:"resourcesListChanged"`
	URIs      []string `json:"resourceSubscriptions"`
}

func (x *exchange) isSubscription() bool {
	return x.session == nil && x.calls[0].Method == protocol.MethodListen
}

// acknowledge sends the acknowledgement and begins to deliver in one step, so
// that no broadcast comes before it and none after it is missed.
func (s *subscriptions) acknowledge(c *call, message, params []byte) error {
	sub := &subscription{call: c}
	if filter := jsonrpc.Member(params, "notifications"); filter != nil {
		if err := json.Unmarshal(filter, sub); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.settled.Load() || !c.exchange.out.offer(message) {
		return backend.ErrClosed
	}
	s.open.Set(c, sub)
	return nil
}

// remove follows the settling of the call, so no acknowledgement can add it again.
func (s *subscriptions) remove(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.Delete(c)
}

func (sub *subscription) wants(n *notification) bool {
	switch n.method {
	case protocol.MethodToolsChanged:
		return sub.Tools
	case protocol.MethodPromptsChanged:
		return sub.Prompts
	case protocol.MethodResourcesChanged:
		return sub.Resources
	case protocol.MethodResourceUpdated:
		return slices.Contains(sub.URIs, n.uri)
	}
	return false
}

// deliver waits for no one: a subscription that has fallen too far behind ends with an error.
func (s *subscriptions) deliver(n *notification) {
	meta := jsonrpc.Member(n.params, "_meta")
	s.mu.RLock()
	defer s.mu.RUnlock()
	for sub := range s.open.Values() {
		c := sub.call
		if !sub.wants(n) || c.settled.Load() {
			continue
		}
		params := jsonrpc.WithMember(n.params, "_meta", jsonrpc.WithMember(meta, protocol.MetaSubscription, c.ID))
		if message, err := jsonrpc.Request(nil, n.method, params); err == nil && !c.exchange.out.offer(message) {
			c.abort(errTooSlow)
			go c.exchange.h.eventsLost(&c.ctx, c.exchange.streamInfo(), 1)
		}
	}
}

// endSubscription ends a subscription on the server's initiative. The
// specification asks for both a cancellation and a result.
func (x *exchange) endSubscription() {
	c := &x.calls[0]
	meta := jsonrpc.WithMember(nil, protocol.MetaSubscription, c.ID)
	params := jsonrpc.WithMember(jsonrpc.WithMember(nil, "requestId", c.ID), "_meta", meta)
	cancelled, _ := jsonrpc.Request(nil, protocol.MethodCancelled, params) // made of parsed parts, as is the result
	result, _ := jsonrpc.OneLine(jsonrpc.WithMember([]byte(`{"resultType":"complete"}`), "_meta", meta))
	x.out.offer(cancelled)
	c.settle(outcome{result: result})
	c.ctx.cancel(nil)
}
