//go:build chaos && unix

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheLongCallsOfAKilledReplicaFail(t *testing.T) {
	start, tasks, trips := longReplicas(t)
	home, other := start(), start().URL
	id, asked := tasks.count(home.URL, time.Hour), trips.call(home.URL, "order", "")

	killed := time.Now()
	home.Kill()
	assert.NotZero(t, trips.retry(other, asked).Error.Code)
	assert.NotZero(t, tasks.await(other, id, "failed").Error.Code)
	t.Logf("both had failed after %v", time.Since(killed).Round(time.Millisecond))
	assert.Less(t, time.Since(killed), 15*time.Second)
}
