// Package ratelimit limits how often each caller may call tools.
//
// It counts in the process, or with package redislimit over all replicas. A
// request over the limit gets 429 with Retry-After. Answers, cancellations,
// resumptions and DELETE are never limited.
//
// The reason of a 429 is rate_limited, and its Retry-After says when that request fits. A batch
// with more calls than the burst gets 413, as batch_over_burst. Requests that authentication
// refuses are not counted.
package ratelimit

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
)

// New returns the plugin "ratelimit". Give it to [middleware.Use], or put its Middleware before another handler.
func New(options Options) (middleware.Plugin, error) {
	if err := options.resolve(); err != nil {
		return middleware.Plugin{}, fmt.Errorf("ratelimit: %w", err)
	}
	l := &limiter{options: options, rules: newRules(options), local: newBuckets(options.MaxBuckets)}
	l.host.Store(&middleware.Host{})
	return middleware.Plugin{Name: "ratelimit", Start: l.start, Middleware: l.middleware}, nil
}

type limiter struct {
	options Options
	rules   rules
	local   *buckets
	outage  outage
	host    atomic.Pointer[middleware.Host] // of the stack that was built last
}

func (l *limiter) start(host middleware.Host) error {
	l.host.Store(&host)
	return nil
}

func (l *limiter) middleware(next http.Handler) http.Handler {
	host := l.host.Load()
	logger := cmp.Or(l.options.Logger, host.Logger, slog.Default())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.admit(w, r, host.Owner, logger) {
			next.ServeHTTP(w, r)
		}
	})
}

// admit reports whether a request may go on, and refuses it otherwise.
func (l *limiter) admit(w http.ResponseWriter, r *http.Request, owner func(*http.Request) string, logger *slog.Logger) bool {
	messages, ok := middleware.Messages(w, r)
	if !ok {
		return false
	}
	refusal := l.check(r, messages, owner, logger)
	if refusal != nil {
		logger.DebugContext(r.Context(), "ratelimit: refused", "status", refusal.Status, "reason", refusal.Reason)
		middleware.Refuse(w, r, *refusal)
	}
	return refusal == nil
}

// check counts the messages and returns nil, or counts none and returns why.
func (l *limiter) check(r *http.Request, messages []backend.Message, owner func(*http.Request) string, logger *slog.Logger) *middleware.Refusal {
	charges := l.rules.appendCharges(make([]charge, 0, 4), messages)
	if len(charges) == 0 {
		return nil
	}
	if i := slices.IndexFunc(charges, func(c charge) bool { return c.n > c.rule.Burst }); i >= 0 {
		// No wait would help, so this is not a 429.
		return &middleware.Refusal{
			Status: http.StatusRequestEntityTooLarge, Reason: "batch_over_burst",
			Message: fmt.Sprintf("the batch has %d calls, more than the rate limit's burst of %d: send smaller batches", charges[i].n, charges[i].rule.Burst),
		}
	}
	caller := identify(r, owner, l.options.TrustedProxies)
	wait, counted := l.takeShared(r.Context(), caller, charges, logger)
	if !counted {
		wait = l.local.take(caller, charges)
	} else if wait <= 0 {
		l.local.take(caller, charges) // so that an outage does not begin with a fresh burst
	}
	if wait <= 0 {
		return nil
	}
	return tooManyRequests(wait)
}

func tooManyRequests(wait time.Duration) *middleware.Refusal {
	seconds := strconv.Itoa(int(math.Ceil(wait.Seconds())))
	return &middleware.Refusal{
		Status: http.StatusTooManyRequests, Reason: "rate_limited",
		Header:  http.Header{"Retry-After": {seconds}},
		Message: "rate limit exceeded: try again in " + seconds + " s",
	}
}
