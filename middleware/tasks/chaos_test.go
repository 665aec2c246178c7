//go:build chaos

package tasks_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/mcpsse/mcpsse/internal/testkit/longcalltest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/middleware/tasks"
)

// It waits out a lease of 10 seconds.
func TestTheTaskOfADeadReplicaFailsAndThatOfALiveOneDoesNot(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	storeA, connection := kit.Connect(t, redis)
	storeB, _ := kit.Connect(t, redis)
	a, b := serve(t, kit.NewServer(), tasks.Options{Store: storeA}), serve(t, kit.NewServer(), tasks.Options{Store: storeB})
	alive, dead := b.Call("hold").TaskID, ask(a.Client)
	require.NoError(t, connection.Close())
	died := time.Now()

	failed := b.Await(dead, "failed")
	assert.Less(t, time.Since(died), 15*time.Second)
	assert.Contains(t, failed.Error.Message, "has stopped")
	assert.Empty(t, failed.InputRequests)
	assert.Equal(t, "working", b.Task(alive).Status)
}
