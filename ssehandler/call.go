package ssehandler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// The ways in which the transport, and not the backend, ends a call.
var (
	// A cancelled call gets no response, unless plain JSON is the only way to end its POST.
	errCancelled    = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "the request was cancelled"}
	errSessionEnded = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "the session ended before the call did"}
	errShutDown     = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "the server shut down before the call ended"}
	errReplicaDied  = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "the server that ran the call has stopped"}
	errInternal     = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "internal error: the server's log has the cause"}
)

// outcome is how a call ended.
type outcome struct {
	result []byte // on one line
	// failure is shared and has no id. Its Status is zero, unless the transport has one to give.
	failure *jsonrpc.Refusal
}

// call is one running request. A worker runs it until the backend returns.
type call struct {
	backend.Request
	lent     backend.Request // the backend's copy, which a wrapper may change
	exchange *exchange
	place    int // among the workload's stateless calls, under its lock
	ctx      callContext
	early    [][]byte // what a subscription has sent before its acknowledgement, under the subscriptions' lock
	settling sync.Once
	settled  atomic.Bool
	outcome  outcome // written under settling
}

func (c *call) run() {
	x := c.exchange
	result := outcome{failure: errInternal} // stands if the backend ends the goroutine
	defer func() {
		// The place is free before the client hears, so its next call cannot be refused for this one.
		x.dismiss(c)
		if c.Method == protocol.MethodInitialize {
			result = c.finishInitialize(result)
		}
		if x.isSubscription() {
			x.h.subscriptions.end(c, result)
		}
		c.settle(result)
		c.ctx.cancel(nil)
		x.h.load.leave()
	}()
	if c.settled.Load() {
		return // cancelled before it began
	}
	if (x.session != nil || x.oneCall) && c.Method == protocol.MethodDiscover {
		// A client that probes over HTTP+SSE must fall back to initialize.
		result.failure = jsonrpc.Refuse(0, jsonrpc.CodeMethodNotFound, "server/discover is not served in a session: send initialize")
		return
	}
	c.lent = c.Request
	if x.oneCall {
		result = x.h.invokeInOneCallSession(&c.ctx, &c.lent)
		return
	}
	result = x.h.invoke(&c.ctx, &c.lent)
	if x.session == nil && result.failure == nil {
		if c.Method == protocol.MethodDiscover {
			result.result = x.h.offer.Revisions.Advertise(result.result)
		}
		result.result = protocol.CompleteResult(c.Method, result.result)
	}
}

// invoke calls the backend, and makes whatever it does into a valid outcome.
func (h *Handler) invoke(ctx context.Context, req *backend.Request) outcome {
	var result []byte
	var err error
	if !h.guard("the backend", func() { result, err = h.backend.Handle(ctx, req) }) {
		return outcome{failure: errInternal}
	}
	if err == nil && len(result) == 0 {
		return outcome{result: []byte("{}")}
	}
	if err == nil {
		if result, err = jsonrpc.OneLine(result); err == nil {
			return outcome{result: result}
		}
		err = fmt.Errorf("the result is %w", err)
	}
	if refused, ok := errors.AsType[refusalError](err); ok {
		return outcome{failure: refused.Refusal}
	}
	if failure, ok := errors.AsType[*backend.Error](err); ok && failure != nil {
		return outcome{failure: &jsonrpc.Refusal{Code: failure.Code, Message: failure.Message, Data: failure.Data}}
	}
	if ctx.Err() == nil {
		h.logger.ErrorContext(ctx, "mcpsse: the backend failed", "method", jsonrpc.Clip(req.Method), "error", err)
	}
	if errors.Is(err, wrapping.ErrNotAttached) {
		return outcome{failure: jsonrpc.Refuse(0, jsonrpc.CodeInternal, "%v", wrapping.ErrNotAttached)}
	}
	return outcome{failure: errInternal}
}

// refusalError carries a refusal, with its HTTP status, out through the wrappers.
type refusalError struct{ *jsonrpc.Refusal }

func (e refusalError) Error() string { return e.Message }

// handleAndRecord stands inside all wrappers, so that the session records what the backend has accepted.
func (h *Handler) handleAndRecord(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	s, stored := req.Session.(*session)
	if !stored || req.ID == nil || !isRecorded(req.Method) {
		return h.inner.Handle(ctx, req)
	}
	if refusal := s.record.Load().check(req, h.options.MaxRecordBytes); refusal != nil {
		return nil, refusalError{refusal}
	}
	result, accepted, err := wrapping.Trace(ctx, h.inner, req)
	switch {
	case err != nil:
		return nil, err
	case accepted.Method == protocol.MethodInitialize:
		s.initialize.Store(accepted) // recorded with the revision that the client is told
	default:
		if refusal := s.recordRequest(accepted); refusal != nil {
			return nil, refusalError{refusal}
		}
	}
	return result, nil
}

// finishInitialize records an accepted initialize before the client hears of it.
func (c *call) finishInitialize(result outcome) outcome {
	s, h := c.exchange.session, c.exchange.h
	opening := s != nil && !s.record.Load().GetFirst
	if opening && c.settled.Load() {
		result = outcome{failure: errCancelled} // no client will ever use the session
	}
	if result.failure == nil {
		if refusal := c.recordInitialize(result.result); refusal != nil {
			result = outcome{failure: refusal}
		}
	}
	if opening && result.failure != nil {
		h.discard(s.id)
	} else if opening {
		h.sessionOpened(&c.ctx, s.record.Load().info(s.id))
	}
	return result
}

func (c *call) recordInitialize(result []byte) *jsonrpc.Refusal {
	s, req := c.exchange.session, c.Request
	if chosen := jsonrpc.StringMember(result, "protocolVersion"); chosen != "" {
		if revision, _ := c.exchange.h.offer.Revisions.Find(chosen); !revision.Sessions {
			return jsonrpc.Refuse(http.StatusInternalServerError, jsonrpc.CodeInternal,
				"the backend chose protocol version %q, which is none that has sessions and is served", jsonrpc.Clip(chosen))
		}
		req.Revision = chosen
	}
	if s == nil {
		return nil
	}
	if accepted := s.initialize.Swap(nil); accepted != nil { // else a wrapper has answered
		req.Params = accepted.Params
	}
	return s.recordRequest(&req)
}

func (s *session) recordRequest(req *backend.Request) (refusal *jsonrpc.Refusal) {
	err := s.update(s.h.ctx, func(rec *record) bool {
		refusal = rec.check(req, s.h.options.MaxRecordBytes) // again: other calls may have changed it
		rec.apply(req)
		return refusal == nil
	})
	if err != nil {
		return s.h.storeRefusal(err)
	}
	return refusal
}

// settle gives the call its outcome, unless it has one.
func (c *call) settle(result outcome) { c.settleAfter(nil, result) }

// settleAfter is settle with a last message, if that is not nil, ahead of the response.
func (c *call) settleAfter(message []byte, result outcome) {
	c.settling.Do(func() {
		if message != nil {
			c.exchange.out.force(message)
		}
		c.outcome = result
		c.settled.Store(true)
		if c.exchange.unsettled.Add(-1) == 0 {
			c.exchange.out.close()
		}
	})
}

// abort ends the call for the client at once, and asks the backend to stop.
func (c *call) abort(failure *jsonrpc.Refusal) {
	c.settle(outcome{failure: failure})
	c.ctx.cancel(fmt.Errorf("%s: %w", failure.Message, context.Canceled))
}

func (c *call) response() []byte {
	if failure := c.outcome.failure; failure != nil {
		return errorResponse(c.ID, failure)
	}
	return jsonrpc.Result(c.ID, c.outcome.result)
}

func errorResponse(id []byte, failure *jsonrpc.Refusal) []byte {
	return jsonrpc.AppendError(nil, id, failure.Code, failure.Message, failure.Data)
}

// Notify implements [backend.Client].
func (c *call) Notify(ctx context.Context, method string, params json.RawMessage) error {
	room := c.exchange.out.reserve(jsonrpc.RequestSize(nil, method, params))
	message, err := jsonrpc.AppendRequest(room, nil, method, params)
	if err != nil {
		return err
	}
	if c.exchange.isSubscription() {
		if method == protocol.MethodAcknowledged {
			return c.exchange.h.subscriptions.acknowledge(c, message, params)
		}
		if held, err := c.exchange.h.subscriptions.holdBack(c, message); held {
			return err
		}
	}
	if err := c.send(ctx, message); !errors.Is(err, errAbandoned) {
		return err
	}
	return nil // a disconnect does not stop the call
}

// Call implements [backend.Client].
func (c *call) Call(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	s := c.exchange.session
	if c.exchange.oneCall {
		return nil, errSessionless
	}
	if s != nil && !c.exchange.flushes {
		return nil, fmt.Errorf("the response writer cannot flush, so no request can reach the client: %w", errors.ErrUnsupported)
	}
	if s == nil {
		return nil, fmt.Errorf("protocol version %s has no requests to the client: %w", c.Revision, errors.ErrUnsupported)
	}
	if c.settled.Load() {
		return nil, backend.ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(&c.ctx, cancel)()
	return s.ask(ctx, func(ctx context.Context, message []byte) error {
		err := c.send(ctx, message)
		if errors.Is(err, errAbandoned) {
			return s.send(ctx, message) // see exchange.abandon
		}
		return err
	}, method, params)
}

// Disconnect implements [backend.Client].
func (c *call) Disconnect(retry time.Duration) {
	// Only a priming event makes sure that the client has an id to come back with.
	x := c.exchange
	if x.session == nil || x.jsonOnly || c.Method == protocol.MethodInitialize || !x.session.record.Load().primes() {
		return
	}
	if retry <= 0 {
		retry = x.h.options.Retry
	}
	x.out.disconnectAfter(retry)
}

func (c *call) send(ctx context.Context, message []byte) error {
	x := c.exchange
	switch {
	case c.settled.Load():
		return backend.ErrClosed
	case !x.jsonOnly:
		return x.out.put(ctx, message)
	case x.session != nil:
		return x.session.send(ctx, message)
	default:
		return nil // the client has asked for the result alone
	}
}
