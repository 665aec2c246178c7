//go:build chaos && unix

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// newJob mixes calls that are answered as JSON, short streams, silent calls and calls that outlast a lease's renewal.
func newJob(random *rand.Rand, id string) job {
	switch kind := random.IntN(100); {
	case kind < 30:
		return job{ID: id}
	case kind < 93:
		return job{ID: id, Steps: 1 + random.IntN(8), Pause: between(random, 0, 15*time.Millisecond)}
	case kind < 96:
		return job{ID: id, Pause: between(random, 200*time.Millisecond, 600*time.Millisecond)}
	case kind < 99:
		return job{ID: id, Steps: 20, Pause: between(random, 10*time.Millisecond, 60*time.Millisecond)}
	}
	return job{ID: id, Steps: random.IntN(2), Pause: between(random, time.Second, 2500*time.Millisecond)}
}

func (s *session) call(random *rand.Rand, j job) {
	s.journal.count(callsMade + s.generation.name)
	arguments, _ := json.Marshal(j) // a job always encodes
	meta := ""
	if s.generation.stateless {
		meta = `,"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}`
	}
	body := mcptest.Request(`"`+j.ID+`"`, "tools/call", fmt.Sprintf(`{"name":"work","arguments":%s,"_meta":{"progressToken":%q%s}}`, arguments, j.ID, meta))
	if s.generation.httpSSE {
		s.callOnListening(random, j, body)
	} else {
		s.callOnPOST(random, j, body)
	}
}

func (s *session) callOnListening(random *rand.Rand, j job, body string) {
	l := s.listening
	c := l.expect(j)
	post := l.request(random, http.MethodPost, "/mcp", body)
	if !l.accepted(post, "a call") {
		return
	}
	// If Redis forgets a call and its replica dies too, no one knows its id, and the report is all that can come.
	forgotten := func() (is bool) {
		l.with(func() { is = post.replica.killed.Load() && l.reported.After(s.deadlines.faultStart(c.began)) })
		return is
	}
	kept := s.deadlines.within(time.Now().Add(j.duration()), func(ctx context.Context) {
		select {
		case <-c.ended:
		case <-ctx.Done():
		case <-s.alive.Done():
			l.failed("a call", http.StatusNotFound)
		}
	})
	switch {
	case kept:
	case forgotten():
		s.journal.count("reports: calls that both Redis and their replica lost")
	default:
		l.with(func() {
			l.violateIn(c, "a call without an end", "call %s, accepted by %s at %s", j.ID, post.replica.name, c.began.Format(clock))
		})
	}
}

func (s *session) callOnPOST(random *rand.Rand, j job, body string) {
	own := s.newStream("the stream of call " + j.ID)
	c := own.expect(j)
	kept := s.deadlines.within(c.began.Add(j.duration()), func(ctx context.Context) {
		post := own.request(random, http.MethodPost, "/mcp", body)
		if !post.isStream() {
			own.readJSON(post, c)
			return
		}
		complete := post.read(ctx, planCut(random, j))
		if !c.hasEnded() && own.resumeID() == "" && ctx.Err() == nil {
			s.journal.count("calls cut off with no id to resume from")
			if complete {
				own.with(func() { own.violate("a stream ended without its response", "and gave no id") })
			}
			return
		}
		for status := 0; !c.hasEnded() && ctx.Err() == nil && status == 0; {
			stayAway(ctx, random)
			if status = own.resume(ctx, random, planCut(random, j)); status == http.StatusNoContent {
				own.with(func() { own.violate("a stream ended without its response", "204") })
			}
		}
	})
	own.with(func() {
		if !kept {
			own.violate("a call without an end", "it has had a response: %t", c.hasEnded())
		}
		own.settle()
	})
}

func (s *stream) readJSON(post connection, c *call) {
	status, body := post.finish()
	if status != http.StatusOK {
		s.failed("a call", status)
	}
	s.with(func() {
		if status == http.StatusOK {
			block := mcptest.Block{Data: body}
			s.hear(block, s.observe(block, map[string]bool{}))
		}
		if status != 0 && !c.hasEnded() && (status < http.StatusBadRequest || s.session.generation.stateless) {
			s.violate("a call without its response", "%d %s", status, body)
		}
	})
}

// planCut cuts one connection in six.
func planCut(random *rand.Rand, j job) cutPlan {
	switch random.IntN(12) {
	case 0:
		return cutPlan{after: between(random, 1, 1+j.duration())}
	case 1:
		return cutPlan{blocks: 1 + random.IntN(j.Steps+1)}
	}
	return cutPlan{}
}
