package storetest

import (
	"time"

	"github.com/stretchr/testify/require"
)

// A stall can make anything late, but nothing early. So the tests show that a
// thing lasts by timing its end, and that it ends by waiting for that.
const (
	brief    = 60 * time.Millisecond // a TTL that a test waits out
	long     = time.Hour             // a TTL that no test outlasts
	patience = 20 * time.Second      // the longest wait for what must happen
	tick     = 3 * time.Millisecond  // the pause between two looks
	rounding = 2 * time.Millisecond  // what a clock that counts milliseconds may lose
)

// await polls in the test's own goroutine, so that done may fail the test.
func (t suite) await(what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(tick) {
		require.False(t, time.Now().After(deadline), "waited %v for %s", patience, what)
	}
}

// awaitAfter is await for what must not happen until ttl after start.
func (t suite) awaitAfter(start time.Time, ttl time.Duration, what string, done func() bool) {
	t.Helper()
	t.await(what, done)
	require.GreaterOrEqual(t, time.Since(start), ttl-rounding, "%s came too soon", what)
}

// inTime runs a test that has steps to take within a TTL. If it was too slow for
// that, as told by [late], it returns false and gets another try with a longer TTL.
func (t suite) inTime(test func(ttl time.Duration) bool) {
	t.Helper()
	for ttl := brief; !test(ttl); ttl *= 3 {
		require.Less(t, ttl, patience, "the store is too slow to be timed")
	}
}

// late reports whether a TTL that began after start may be over.
func late(start time.Time, ttl time.Duration) bool { return time.Since(start) >= ttl-rounding }
