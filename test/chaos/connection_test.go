//go:build chaos && unix

package chaos

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// connection is one request to one replica. Its Response is nil if the replica gave none.
type connection struct {
	*mcptest.Response
	stream  *stream
	replica *replica
}

// request sends a request to any replica. Headers are pairs of a name and a value.
func (s *stream) request(random *rand.Rand, method, path, body string, headers ...string) connection {
	c := connection{stream: s, replica: s.session.fleet.pick(random)}
	s.with(func() { s.note("%s %s %s %s %s", c.replica.name, method, path, body, s.resumeNote(method)) })
	var err error
	if c.Response, err = s.session.http.With(headers...).At(c.replica.URL+path).Try(method, body); err != nil {
		c.broke(err)
		return c
	}
	c.Patience = time.Hour // deadlines decides when a wait is too long
	return c
}

func (s *stream) resumeNote(method string) string {
	if method != http.MethodGet {
		return ""
	}
	return "after " + s.lastID
}

func (c connection) broke(err error) {
	c.stream.with(func() {
		c.stream.note("%s broke off: %v", c.replica.name, err)
		if !c.replica.killed.Load() {
			c.stream.violate("a live replica broke a connection", "%v", err)
		}
	})
}

// finish reads a response that is no stream. The status is 0 if the connection broke.
func (c connection) finish() (status int, body string) {
	if c.Response == nil {
		return 0, ""
	}
	defer c.Cut()
	data, err := io.ReadAll(c.Body)
	if err != nil {
		c.broke(err)
		return 0, ""
	}
	c.stream.with(func() {
		c.stream.note("%s answered %d %s", c.replica.name, c.StatusCode, strings.TrimSpace(string(data)))
	})
	if c.StatusCode == http.StatusNotFound {
		c.stream.session.end()
	}
	return c.StatusCode, string(data)
}

func (c connection) isStream() bool {
	return c.Response != nil && c.Header.Get("Content-Type") == "text/event-stream"
}

// cutPlan cuts a connection after so long or so many blocks. Zero means never.
type cutPlan struct {
	after  time.Duration
	blocks int
}

// inFlight is how long the server can still write to a connection that its client no longer hears.
const inFlight = 20 * time.Millisecond

// read passes a stream to the model, and reports whether it was the server that ended it, and in good order.
func (c connection) read(ctx context.Context, plan cutPlan) (complete bool) {
	s := c.stream
	defer c.Cut()
	defer context.AfterFunc(ctx, c.Cut)()
	var deaf atomic.Bool
	cut := sync.OnceFunc(func() {
		if !s.session.deadlines.anyLate() {
			deaf.Store(true)
			s.session.journal.count("faults: connection cuts")
			time.AfterFunc(inFlight, c.Cut)
		}
	})
	if plan.after > 0 {
		defer time.AfterFunc(plan.after, cut).Stop()
	}
	answered := map[string]bool{}
	for blocks := 1; ; blocks++ {
		block, err := c.Next()
		switch {
		case err == nil:
		case deaf.Load() || ctx.Err() != nil:
			s.with(func() { s.note("the client left %s", c.replica.name) })
			return false
		case errors.Is(err, io.EOF):
			s.with(func() { s.note("%s ended the connection", c.replica.name) })
			return true
		default:
			c.broke(err)
			return false
		}
		s.with(func() {
			if deaf.Load() {
				s.note("  unheard %q", block.Raw)
				s.observe(block, answered)
				return
			}
			s.note("  %q", block.Raw)
			s.hear(block, s.observe(block, answered))
		})
		if blocks == plan.blocks {
			cut()
		}
	}
}

// resume asks for the rest of a stream. It returns a status only if that ends the stream for good.
func (s *stream) resume(ctx context.Context, random *rand.Rand, plan cutPlan) (status int) {
	s.session.journal.count("resumptions")
	c := s.request(random, http.MethodGet, "/mcp", "", "Last-Event-ID", s.resumeID())
	if c.isStream() {
		c.read(ctx, plan)
		return 0
	}
	status, body := c.finish()
	s.with(func() {
		switch {
		case status == 0 || status == http.StatusNoContent:
		case status == http.StatusNotFound || status == http.StatusBadRequest && strings.Contains(body, "lost"):
			s.reported = time.Now()
			s.suffer("reports: resumptions refused with " + http.StatusText(status))
		default:
			s.violate("a refusal that reports no loss", "%d %s", status, body)
			s.reported = time.Now() // one violation is enough
		}
	})
	return status
}

// stayAway waits before a reconnection, at times for long enough that Redis can fail meanwhile.
func stayAway(ctx context.Context, random *rand.Rand) {
	select {
	case <-time.After(between(random, 0, pick(random, []time.Duration{tick, tick, tick, tick, 4 * tick, 30 * tick}))):
	case <-ctx.Done():
	}
}
