package ssehandler

import (
	"cmp"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// exchange is the requests of one POST, which is one unless it is a batch, and
// the way back for what they send. A response thus belongs to its POST, whatever
// ids other POSTs use.
type exchange struct {
	h        *Handler
	session  *session // nil under 2026-07-28
	version  uint64   // of the session's record when the POST arrived
	jsonOnly bool     // the POST's response cannot be a stream
	flushes  bool     // if not, neither can a GET's
	oneCall  bool     // each call has a one-call session
	calls    []call
	first    [1]call // spares a single call its own allocation

	out       outbox
	unsettled atomic.Int32
	connected atomic.Bool // a client waits on the POST itself, which counts as use of the session
}

// newExchange returns nil if the POST holds no request.
func newExchange(h *Handler, s *session, p post, revision string) *exchange {
	count := 0
	for i := range p.body.Messages {
		if p.body.Messages[i].IsRequest() {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	x := &exchange{h: h, session: s, jsonOnly: !p.accept.Stream || !p.flushes, flushes: p.flushes}
	x.unsettled.Store(int32(count))
	if x.calls = x.first[:]; count > 1 {
		x.calls = make([]call, count)
	}
	next := 0
	for i := range p.body.Messages {
		if message := &p.body.Messages[i]; message.IsRequest() {
			c := &x.calls[next]
			c.Request, c.exchange = newRequest(p.r, message, revision, s, c), x
			c.ctx.request, c.ctx.base = p.r.Context(), &c.Request
			next++
		}
	}
	return x
}

// admit counts the calls as running, or refuses them all. Either start or withdraw must follow.
func (x *exchange) admit() *jsonrpc.Refusal {
	h, s := x.h, x.session
	if h.load.refusing.Load() {
		return shuttingDown()
	}
	if s == nil {
		return h.load.admitStateless(x.calls, h.options.MaxStatelessCalls)
	}
	if refusal := s.admit(x.calls); refusal != nil {
		return refusal
	}
	if rec := s.record.Load(); rec.version > x.version {
		s.applyCancellations(rec) // one may have overtaken the POST
	}
	return nil
}

func (s *session) admit(calls []call) *jsonrpc.Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return sessionReleased()
	}
	if limit := s.h.options.MaxSessionCalls; len(s.calls)+len(calls) > limit {
		return jsonrpc.Refuse(http.StatusTooManyRequests, jsonrpc.CodeInvalidRequest,
			"a session may have %d running calls (MaxSessionCalls): wait for one to end", limit)
	}
	for i := range calls {
		s.calls = append(s.calls, &calls[i])
	}
	if !s.watching {
		s.watching = true
		s.timer.Reset(s.h.options.pace())
	}
	return nil
}

// dismiss stops counting a call as running.
func (x *exchange) dismiss(c *call) {
	s := x.session
	if s == nil {
		x.h.load.dismissStateless(c)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = without(s.calls, c)
	if len(s.waiters) > 0 {
		s.lastCall = time.Now()
	}
}

// withdraw undoes admit.
func (x *exchange) withdraw() {
	for i := range x.calls {
		x.dismiss(&x.calls[i])
	}
}

func (x *exchange) start() {
	for i := range x.calls {
		x.h.load.enter()
		x.h.workers.start(&x.calls[i])
	}
}

func (x *exchange) abort(failure *jsonrpc.Refusal) {
	for i := range x.calls {
		x.calls[i].abort(failure)
	}
}

// abandon gives up on a client that cannot resume. Notifications are dropped, but
// a request still needs its answer, and so moves to the listening stream.
func (x *exchange) abandon() {
	for _, message := range x.out.abandon() {
		if x.session != nil && jsonrpc.Member(message, "id") != nil {
			_ = x.session.send(x.h.ctx, message) // whoever asked notices a session or a store that is gone
		}
	}
}

// responses may be called once every call is settled. Cancelled calls have none.
func (x *exchange) responses() [][]byte {
	var responses [][]byte
	for i := range x.calls {
		if c := &x.calls[i]; c.outcome.failure != errCancelled {
			responses = append(responses, c.response())
		}
	}
	return responses
}

// form is what the response to a POST turns out to be.
type form int

const (
	formNone   form = iota // the client has gone
	formJSON               // the calls have ended, and sent nothing else
	formStream             // they have sent something, or are taking too long
)

// run starts the calls, and waits until the form of the response is clear. Only a subscription passes a stop channel.
func (x *exchange) run(r *http.Request, patience time.Duration, stop <-chan struct{}) form {
	x.h.cohort.step(x.start)
	if x.out.onlyResponses() {
		return formJSON
	}
	return x.awaitForm(r, patience, stop)
}

func (x *exchange) awaitForm(r *http.Request, patience time.Duration, stop <-chan struct{}) form {
	var impatient <-chan time.Time
	if !x.jsonOnly {
		timer := x.h.startTimer(patience)
		defer x.h.stopTimer(timer)
		impatient = timer.C
	}
	x.connected.Store(true)
	defer x.connected.Store(false)
	select {
	case <-x.out.ready():
		if x.out.onlyResponses() {
			return formJSON
		}
	case <-impatient:
	case <-stop:
	case <-r.Context().Done():
		x.abandon()
		return formNone
	}
	return formStream
}

func (h *Handler) startTimer(d time.Duration) *time.Timer {
	timer, ok := h.timers.Get().(*time.Timer)
	if !ok {
		return time.NewTimer(d)
	}
	timer.Reset(d)
	return timer
}

func (h *Handler) stopTimer(timer *time.Timer) {
	timer.Stop()
	h.timers.Put(timer)
}

func (x *exchange) streamInfo() backend.StreamInfo {
	info := backend.StreamInfo{Revision: x.calls[0].Revision, Listening: x.isSubscription()}
	if s := x.session; s != nil && !s.isReleased() { // a failed initialize names no session
		info.SessionID = s.id
		info.Revision = cmp.Or(s.record.Load().Revision, info.Revision)
	}
	return info
}
