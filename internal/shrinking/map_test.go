package shrinking

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestZeroValueIsEmpty(t *testing.T) {
	var m Map[string, int]
	m.Delete("a")
	assert.Zero(t, m.Get("a"))
	assert.Zero(t, m.Len())
	assert.Empty(t, slices.Collect(m.Values()))
}

func TestAgreesWithAPlainMapAsItGrowsAndShrinks(t *testing.T) {
	const keys = 500
	var m Map[int, int]
	want, random := map[int]int{}, rand.New(rand.NewPCG(1, 0))
	for _, percentSet := range []int{90, 5, 90, 0} {
		for step := range 10 * keys {
			if key := random.IntN(keys); random.IntN(100) < percentSet {
				m.Set(key, step)
				want[key] = step
			} else {
				m.Delete(key)
				delete(want, key)
			}
		}
		require.Equal(t, len(want), m.Len())
		for key := range keys {
			require.Equal(t, want[key], m.Get(key))
		}
	}
}

func TestValuesSurvivesARebuildFromDeletingTheEntryInHand(t *testing.T) {
	var m Map[int, int]
	var all []int
	for i := range 1000 {
		m.Set(i, i)
		all = append(all, i)
	}
	var seen []int
	for value := range m.Values() {
		seen = append(seen, value)
		if value >= 3 {
			m.Delete(value)
		}
	}
	slices.Sort(seen)
	assert.Equal(t, all, seen)
	assert.Equal(t, []int{0, 1, 2}, slices.Sorted(m.Values()))
}

func TestGivesMemoryBackAfterABurst(t *testing.T) {
	const burst = 100_000
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var m Map[int, int]
	before := heap()
	for i := range burst {
		m.Set(i, i)
	}
	peak := heap() - before
	for i := 10; i < burst; i++ {
		m.Delete(i)
	}
	assert.Less(t, heap()-before, peak/10)
	assert.Equal(t, 10, m.Len()) // also keeps the map alive while it is measured
}
