package redisstore_test

import (
	"bufio"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

func TestAScriptUsesOnlyTheKeysThatItDeclares(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	monitor, err := net.Dial("tcp", s.server.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = monitor.Close() })
	require.NoError(t, monitor.SetDeadline(time.Now().Add(mcptest.Patience)))
	require.NoError(t, errorOf(io.WriteString(monitor, "MONITOR\r\n")))
	lines := bufio.NewScanner(monitor)
	require.True(t, lines.Scan())

	session := s.create(time.Hour)
	s.fill(session.ID)
	stream := store.StreamID{Session: session.ID, Name: "a"}
	require.NoError(t, s.Release(t.Context(), store.Cursor{Stream: stream, Epoch: 2, Seq: s.page(stream).Next}))
	session.TTL = 24 * time.Hour
	require.NoError(t, s.Update(t.Context(), session))
	require.NoError(t, errorOf(s.Delete(t.Context(), s.create(time.Hour).ID))) // one without named streams
	require.NoError(t, s.admin.Echo(t.Context(), "the end").Err())

	key := regexp.MustCompile(`"mcpsse:\{[^"]*"`)
	var declared, used []string
	for lines.Scan() && !strings.Contains(lines.Text(), "the end") {
		keys := key.FindAllString(lines.Text(), -1)
		if !strings.Contains(lines.Text(), " lua] ") {
			declared = keys
			continue
		}
		assert.Subset(t, declared, keys)
		used = append(used, keys...)
	}
	require.NoError(t, lines.Err())
	assert.Contains(t, used, `"mcpsse:{`+session.ID+`}:s:a:f"`)
}

func TestAWriteToAMigratingSlotCountsOnceOrChangesNothing(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartReplicatedCluster(t)
	for name, moved := range map[string][]string{
		"no key has moved":        nil,
		"the session has moved":   {""},
		"the events have moved":   {":e", ":s:a:e"},
		"the leases have moved":   {":s:a:l"},
		"all but the events have": {"", ":names", ":tokens", ":s:a", ":s:a:l"},
		"every key has moved":     {"", ":e", ":names", ":tokens", ":s:a", ":s:a:e", ":s:a:l"},
	} {
		t.Run(name, func(t *testing.T) {
			client := cluster.Client(t)
			s := &scene{Store: open(t, client, patient), t: t}
			var hasty *redisstore.Store
			require.Eventually(t, func() bool {
				hasty, _ = redisstore.New(t.Context(), client, redisstore.Options{Timeout: 100 * time.Millisecond})
				return hasty != nil
			}, mcptest.Patience, tick)
			session := s.create(time.Hour)
			listening, call := store.StreamID{Session: session.ID}, s.call(session, "a")
			s.append(listening, store.Batch{Events: events("before")})
			s.append(call, store.Batch{Lease: "call", Serial: 1, Events: events("before")})

			base := "mcpsse:{" + session.ID + "}"
			migration := cluster.BeginMigration(cluster.Slot(base), nil)
			for _, suffix := range moved {
				require.NoError(t, migration.Move(base+suffix))
			}
			batches := []store.Batch{
				{Lease: "call", Serial: 2, Events: events("during")},
				{Lease: "call", Serial: 3, Events: events("result"), Final: true},
			}
			sent := []string{"before"}
			if errorOf(hasty.Append(t.Context(), listening, store.Batch{Events: events("during")})) == nil {
				sent = append(sent, "during")
			}
			for len(batches) > 0 && errorOf(hasty.Append(t.Context(), call, batches[0])) == nil {
				batches = batches[1:]
			}
			require.NoError(t, migration.Finish())

			for _, batch := range batches { // as a call does, which tries until the store is back
				s.append(call, batch)
			}
			assert.Equal(t, []string{"before", "during", "result"}, s.read(call))
			assert.Equal(t, sent, s.read(listening))
			assert.EqualValues(t, len(sent), s.page(listening).Next, "an event was numbered but not stored")
		})
	}
}
