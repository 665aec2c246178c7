// Package stream owns the stored streams of a session. A [Writer] appends a call's
// messages under a lease, a [Reader] copies a stream to a client's connection, and
// a [Peer] sends notifications and requests to the client.
//
// The stream in the store is also the queue. So live delivery, replay after a
// disconnect and delivery from another replica are all the work of a Reader.
package stream

import (
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/internal/sse"
	"github.com/mcpsse/mcpsse/ssehandler/internal/lifecycle"
	"github.com/mcpsse/mcpsse/ssehandler/internal/observe"
	"github.com/mcpsse/mcpsse/store"
)

// The client of a dead replica's call hears of it within leaseTTL + PollInterval +
// lapseGrace, which must stay under 15 s. A store that sets Page.UntilLapse saves the PollInterval.
const (
	// PollInterval is how long a reader relies on signals before it reads the store anyway.
	PollInterval = 5 * time.Second
	// RetryPause is the pause after the store has failed.
	RetryPause = 500 * time.Millisecond
	// LeaseRenewal is how often a [Writer] must append, if only an empty batch.
	LeaseRenewal = 2 * time.Second

	// IdlePollInterval is the mean time between the reads of an idle stream whose store promises it a signal.
	IdlePollInterval = 3 * time.Minute
	// restingPoll takes its place once the session has initialized, and so has its full TTL.
	restingPoll = 10 * time.Minute

	leaseTTL = 6 * time.Second
	// lapseGrace lets a live replica renew a lease that lapsed while the store was down.
	lapseGrace = 3 * time.Second
)

// Config is what the readers and writers of one replica share.
type Config struct {
	Log      store.Log
	Replica  *lifecycle.Replica
	Observer *observe.Observer
	Timeouts sse.Timeouts

	// Poll is PollInterval, or less where a reader must read more often to keep its session alive.
	Poll time.Duration
	// IdlePoll is IdlePollInterval, or less for the same reason.
	IdlePoll time.Duration
	// The rest are the handler's options of the same names.
	Retry, IdleTimeout, SessionTTL        time.Duration
	CloseIdleInitialized, ParkIdleStreams bool

	turns  turns
	unread atomic.Int32 // counts the writers that wait for a client to read their responses
}

// idlePoll returns the mean time between the reads of an idle stream. If its replica
// dies, the session's TTL runs from the last of them, so they stay a small part of it.
func (c *Config) idlePoll(initialized bool) time.Duration {
	if !initialized {
		return c.IdlePoll
	}
	return max(c.IdlePoll, min(restingPoll, c.SessionTTL/12))
}

// holdTTL is the time by which a live holder reads again.
func (c *Config) holdTTL() time.Duration { return c.Timeouts.Write + 2*PollInterval }
