package call

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// yieldsAt reports whether the second of two calls that arrive at once yields.
func (y *yielder) yieldsAt(now time.Duration) bool {
	y.shouldYield(now)
	return y.shouldYield(now)
}

func TestOnlyCallsThatArriveTogetherYield(t *testing.T) {
	var y yielder
	assert.False(t, y.shouldYield(time.Minute))
	assert.True(t, y.shouldYield(time.Minute+denseGap))
	assert.False(t, y.shouldYield(time.Minute+2*denseGap+1))
}

func TestCallsThatArriveTogetherStartTogether(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) { // its clock stands still, so all arrive at once
		const calls = 200
		var y yielder
		y.init()
		var mu sync.Mutex
		var arrived, started, crowd int
		var wg sync.WaitGroup
		for range calls {
			wg.Go(func() {
				mu.Lock()
				arrived++
				mu.Unlock()
				y.around(func() {
					mu.Lock()
					defer mu.Unlock()
					crowd = max(crowd, arrived-started)
					started++
				})
			})
		}
		wg.Wait()
		assert.Equal(t, calls, started)
		assert.Greater(t, crowd, calls/4, "calls that had arrived and had yet to start")
	})
}

func TestOneStallPausesNothingHoweverManyCallsItSlows(t *testing.T) {
	var y yielder
	for i := range time.Duration(1000) {
		y.waited(time.Minute+i, time.Minute+slowWait+i, 0)
	}
	assert.True(t, y.yieldsAt(time.Minute+slowWait+1000))
}

func TestAWaitThatOtherCallsExplainPausesNothing(t *testing.T) {
	var y yielder
	y.waited(time.Minute, time.Minute+1000*callTime, 1000)
	assert.True(t, y.yieldsAt(time.Minute+1000*callTime))
}

func TestBesideBusyGoroutinesCallsYieldForAFiftiethOfTheTime(t *testing.T) {
	for _, wait := range []time.Duration{slowWait, 3 * slowWait, 10 * slowWait} {
		var y yielder
		var yielded time.Duration
		for now := time.Duration(0); now < 10*time.Minute; now += wait {
			if y.yieldsAt(now) {
				y.waited(now, now+wait, 0)
				yielded += wait
			}
		}
		assert.InEpsilon(t, 10*time.Minute/50, yielded, 0.05, wait)
	}
}

func TestYieldingResumesSoonAfterASuspension(t *testing.T) {
	var y yielder
	y.waited(time.Minute, time.Hour, 0)
	assert.False(t, y.yieldsAt(time.Hour))
	assert.True(t, y.yieldsAt(time.Hour+maxPause))
}
