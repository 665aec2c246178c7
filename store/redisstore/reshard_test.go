//go:build chaos

package redisstore_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

func TestReshardingUnderLoadLosesNothing(t *testing.T) {
	const clients, slots, notifications = 12, 400, 3
	cli, err := exec.LookPath("redis-cli")
	require.NoError(t, err)
	cluster := redistest.StartReplicatedCluster(t)
	from, to := cluster.Owner(0), cluster.Owner(redistest.Slots-1)
	var urls []string
	stack := newStack(t, open(t, cluster.Client(t), redisstore.Options{}))
	for _, handler := range []*httptest.Server{httptest.NewServer(stack), httptest.NewServer(newStack(t, open(t, cluster.Client(t), redisstore.Options{})))} {
		t.Cleanup(handler.Close)
		urls = append(urls, handler.URL)
	}

	// redis-cli moves a node's lowest slots, so only the sessions that lie there are used.
	var sessions []*mcptest.Client
	for client := mcptest.NewClient(t, urls[0]); len(sessions) < clients; {
		if session := client.Session(revision); cluster.Slot(session.SessionID()) < slots {
			sessions = append(sessions, session.At(urls[len(sessions)%len(urls)]))
		}
	}

	load, stop := context.WithCancel(t.Context())
	var group sync.WaitGroup
	var rounds atomic.Int64
	for _, session := range sessions {
		listening := session.Get()
		t.Cleanup(listening.Cut)
		group.Go(func() {
			for round := 0; load.Err() == nil; round++ {
				call := session.Post(mcptest.Request(strconv.Itoa(round), "count", fmt.Sprintf(`{"to":%d}`, notifications)))
				for i := 1; i <= notifications; i++ {
					require.Equal(t, fmt.Sprintf(`{"progress":%d}`, i), string(call.Message().Params))
				}
				reply := call.Message()
				require.Equal(t, strconv.Itoa(round), string(reply.ID))
				require.Nil(t, reply.Error)
				require.NotContains(t, call.Text(), "data:")

				params := fmt.Sprintf(`{"round":%d}`, round)
				require.NoError(t, stack.Send(t.Context(), session.SessionID(), []byte(mcptest.Notification("notifications/message", params))))
				require.Equal(t, params, string(listening.Message().Params))
				rounds.Add(1)
			}
		})
	}
	// A pipeline of two moves the keys of each session in several batches.
	output, err := exec.CommandContext(t.Context(), cli, "--cluster", "reshard", from.Addr, "--cluster-yes", "--cluster-pipeline", "2",
		"--cluster-from", nodeID(t, from), "--cluster-to", nodeID(t, to), "--cluster-slots", strconv.Itoa(slots)).CombinedOutput()
	stop()
	group.Wait()

	t.Logf("%d calls and as many sends", rounds.Load())
	require.NoError(t, err, "%s", output[max(len(output)-1000, 0):])
	assert.Same(t, to, cluster.Owner(slots-1))
	assert.Greater(t, rounds.Load(), int64(clients))
}

func nodeID(t *testing.T, node *redistest.Server) string {
	id, err := node.Client(t).ClusterMyID(t.Context()).Result()
	require.NoError(t, err)
	return id
}
