package lifecycle

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPhaseNeverFalls(t *testing.T) {
	r := NewReplica()
	r.Advance(Refusing)
	r.Advance(Draining)
	assert.True(t, r.Reached(Refusing))
	require.NoError(t, r.Context().Err())
	r.Advance(Retired)
	assert.Error(t, r.Context().Err())
}

func TestEveryWaiterReturnsWhenTheWorkIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewReplica()
		r.BeginWork()
		r.Advance(Refusing)
		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, r.Wait(short), context.DeadlineExceeded)

		var waiters sync.WaitGroup
		for range 3 {
			waiters.Go(func() { assert.NoError(t, r.Wait(t.Context())) })
		}
		synctest.Wait()
		r.EndWork()
		waiters.Wait()
	})
}

func TestIsolatedCodeCannotEndItsCaller(t *testing.T) {
	ran := false
	replica := NewReplica()
	defer replica.Advance(Retired)
	replica.Workers.RunIsolated(func() {
		ran = true
		runtime.Goexit()
	})
	assert.True(t, ran)
}
