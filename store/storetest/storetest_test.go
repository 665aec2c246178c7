package storetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMemoryPasses(t *testing.T) {
	Run(t, func(t *testing.T, limits Limits) (a, b store.Store) {
		memory, err := store.NewMemory(store.MemoryOptions{MaxStreamBytes: limits.MaxStreamBytes, Retention: limits.Retention})
		require.NoError(t, err)
		return memory, memory
	})
}

func TestASlowTestGetsALongerTTL(t *testing.T) {
	var ttls []time.Duration
	suite{T: t}.inTime(func(ttl time.Duration) bool {
		ttls = append(ttls, ttl)
		return !late(time.Now().Add(-2*brief), ttl)
	})
	assert.Greater(t, len(ttls), 1)
	assert.IsIncreasing(t, ttls)
}
