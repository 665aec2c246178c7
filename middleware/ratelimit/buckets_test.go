package ratelimit

import (
	"encoding/binary"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAMillionCallersLeaveMemoryBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, one := newBuckets(1000), []charge{{&rule{Limit: Limit{1, 1}}, 1}}
		take := func(caller uint64) time.Duration {
			var key callerKey
			binary.BigEndian.PutUint64(key[:], caller)
			return b.take(key, one)
		}
		for caller := range uint64(1_000_000) {
			take(caller)
		}
		assert.Len(t, b.own, 1000)
		assert.Len(t, b.keys, 1000)
		assert.LessOrEqual(t, len(b.overflow), overflowBuckets)
		assert.Equal(t, time.Minute, take(0))

		time.Sleep(time.Minute)
		for caller := range uint64(1000) {
			assert.Zero(t, take(2_000_000+caller), "refilled buckets make room")
		}
	})
}
