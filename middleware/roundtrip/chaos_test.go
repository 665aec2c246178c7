//go:build chaos

package roundtrip_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/mcpsse/mcpsse/internal/testkit/longcalltest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/middleware/roundtrip"
)

// It waits out a lease of 10 seconds.
func TestARetryGetsAnErrorOnceItsReplicaHasDied(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	storeA, connection := kit.Connect(t, redis)
	storeB, _ := kit.Connect(t, redis)
	a, b := serve(t, kit.NewServer(), roundtrip.Options{Store: storeA}), serve(t, kit.NewServer(), roundtrip.Options{Store: storeB})
	round := a.Call("twice")
	require.NoError(t, connection.Close())
	died := time.Now()
	assert.Contains(t, b.Retry("twice", round).Message, "has stopped")
	assert.Less(t, time.Since(died), 15*time.Second)
}
