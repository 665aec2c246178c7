package redisstore

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// demotionWait is how long a primary that has lost a replica is left alone.
	// If Sentinel has promoted that replica, the client has moved on by then.
	demotionWait = 5 * time.Second
	// supersededWait is how long a replaced primary is refused. One that is reached after that has returned.
	supersededWait = 5 * time.Second
)

var errFailingOver = errors.New("the primary has lost a replica or been replaced, as in a failover")

// fence keeps scripts off the old primary during a Sentinel failover. That server takes
// writes for a while yet, and a client has connections to both. Scripts that went to
// the two in turn would see the data jump back and forth.
//
// Each script carries the primary that is expected. On any other it changes
// nothing and describes the server, and the fence decides whether to go on there.
// A nil fence, for clients without Sentinel, expects any server.
type fence struct {
	mu       sync.Mutex
	history  string // the replication id of the primary in use
	replicas int64
	returned string // when it came back after a failover that was undone, in Unix seconds on its clock

	superseded      string // the replication id of the one before
	supersededUntil time.Time
	lostSince       time.Time // since when the primary has been seen with fewer replicas
	lostSeen        time.Time // when that was last seen
}

// newFence returns nil unless the client is one that asks Sentinel for its server.
func newFence(client redis.UniversalClient) *fence {
	if plain, ok := client.(*redis.Client); ok && plain.Options().Addr == "FailoverClient" {
		return &fence{}
	}
	return nil
}

// expected returns the last argument of every script.
func (f *fence) expected() string {
	if f == nil {
		return ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.history + ":" + strconv.FormatInt(f.replicas, 10) + "@" + f.returned
}

// admit takes what an unexpected server has said of itself, and reports whether it is expected from now on.
// The parent is the replication id that it had before it was promoted, and clock is its time.
func (f *fence) admit(history string, replicas int64, parent string, clock uint64, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case history == f.superseded && now.Before(f.supersededUntil):
		return false
	case history == f.superseded:
		f.superseded, f.supersededUntil, f.returned = f.history, now.Add(supersededWait), strconv.FormatUint(clock, 10)
	case history != f.history:
		f.superseded, f.supersededUntil, f.returned = parent, now.Add(supersededWait), ""
	case replicas < f.replicas:
		if now.Sub(f.lostSeen) > time.Minute { // what was seen before has passed by itself
			f.lostSince = now
		}
		f.lostSeen = now
		if now.Sub(f.lostSince) < demotionWait {
			return false
		}
	}
	f.history, f.replicas, f.lostSeen = history, replicas, time.Time{}
	return true
}

// check reports whether a script was stopped by the fence, and if so whether it may run again at once.
func (f *fence) check(cmd *redis.Cmd) (stopped, admitted bool) {
	values, _ := cmd.Val().([]any)
	if f == nil || len(values) == 0 || values[0] != "primary" {
		return false, false
	}
	r := reply{values: values[1:]}
	return true, f.admit(r.text(), int64(r.number()), r.text(), r.number(), time.Now())
}
