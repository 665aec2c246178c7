//go:build chaos

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

func TestTheCallsOfAKilledReplicaEndInAnErrorAndTheirSessionsLiveOn(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	var calls []*call
	var firstSteps []string
	for _, s := range f.openAll() {
		s.listen(2)
		c := s.begin(2)
		calls, firstSteps = append(calls, c), append(firstSteps, c.stream.LastID)
		c.advance(4)
		c.catchUp() // so these are stored
	}
	survivor := f.open("2025-11-25").begin(0)
	survivor.resume(2, survivor.stream.LastID)

	killed := time.Now()
	f.replicas[2].Kill()
	f.replicas = f.replicas[:2]
	for i, c := range calls {
		c.resume(i%2, firstSteps[i])
		c.seen = 1
		c.catchUp()
	}
	for _, c := range calls {
		reply := c.stream.Message()
		waited := time.Since(killed)
		t.Logf("the error came after %v", waited.Round(time.Millisecond))
		assert.Less(t, waited, 15*time.Second)
		assert.Equal(t, c.id, string(reply.ID))
		require.NotNil(t, reply.Error)
		assert.EqualValues(t, jsonrpc.CodeInternal, reply.Error.Code)
	}
	for _, c := range calls {
		c.session.requireAlive()
	}

	// This call lost only the replica that held its stream.
	survivor.advance(2)
	survivor.resume(1, survivor.stream.LastID)
	survivor.finish()
}
