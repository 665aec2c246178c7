package ssehandler

import (
	"encoding/json"
	"errors"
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
	return x.session == nil && !x.oneCall && x.calls[0].Method == protocol.MethodListen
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
	for _, early := range c.early {
		c.exchange.out.offer(early)
	}
	c.early = nil
	s.open.Set(c, sub)
	return nil
}

// maxEarly bounds what is held back for an acknowledgement.
const maxEarly = 256

// holdBack keeps a message that would precede the acknowledgement, and reports whether this is one.
func (s *subscriptions) holdBack(c *call, message []byte) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.open.Get(c) != nil || c.settled.Load():
		return false, nil
	case len(c.early) == maxEarly:
		return true, errors.New("the subscription has not been acknowledged")
	}
	c.early = append(c.early, message)
	return true, nil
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
		return n.updatesAny(sub.URIs)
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
			c.endSubscription(outcome{failure: errTooSlow})
			go c.exchange.h.eventsLost(&c.ctx, c.exchange.streamInfo(), 1)
		}
	}
}

// end ends a subscription on the server's initiative. One that was refused, and so never began, just gets its error.
func (s *subscriptions) end(c *call, result outcome) {
	s.mu.RLock()
	acknowledged := s.open.Get(c) != nil
	s.mu.RUnlock()
	if acknowledged || result.failure == nil {
		c.endSubscription(result)
	}
}

// endSubscription sends both a cancellation and a response, as the specification asks.
func (c *call) endSubscription(result outcome) {
	meta := jsonrpc.WithMember(nil, protocol.MetaSubscription, c.ID)
	params := jsonrpc.WithMember(jsonrpc.WithMember(nil, "requestId", c.ID), "_meta", meta)
	cancelled, _ := jsonrpc.Request(nil, protocol.MethodCancelled, params) // made of parsed parts, as is the result
	if result.failure == nil && jsonrpc.Member(result.result, "_meta") == nil {
		result.result, _ = jsonrpc.OneLine(jsonrpc.WithMember([]byte(`{"resultType":"complete"}`), "_meta", meta))
	}
	c.settleAfter(cancelled, result)
	c.ctx.cancel(nil)
}
