package redisstore_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

func TestAQuickCallCostsOneRoundTripInASessionAndNoneWithout(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// Another replica opens the session, so that the reads which follow its updates are not counted.
	first := *s
	first.Store = open(t, s.admin, patient)
	opener, _ := first.serve()
	session := opener.Session(revision)
	client, _ := s.serve()
	// A call that a stall holds up for 250 ms becomes a stream, unless its client takes only JSON.
	session = session.At(client.URL).With("Accept", "application/json")
	ping := func() { require.Nil(t, session.Post(mcptest.Request("1", "ping", "{}")).Reply().Error) }

	assert.Equal(t, 1, s.meter.during(ping), "on a replica that is new to the session")
	assert.Equal(t, 1, s.meter.during(ping))
	assert.Zero(t, s.meter.during(func() { require.Nil(t, client.Stateless("1", "count", `{"to":3}`).Reply().Error) }))
}

func TestTheAppendsAndReadsOfABusyStreamAreBatched(t *testing.T) {
	t.Parallel()
	const count = 2000
	s := newScene(t)
	client, _ := s.serve()
	session := client.Session(revision)
	s.meter.latency.Store(int64(5 * time.Millisecond))

	trips := s.meter.during(func() {
		stream := session.Post(mcptest.Request("1", "count", fmt.Sprintf(`{"to":%d}`, count)))
		for i := 1; i <= count; i++ {
			require.Equal(t, fmt.Sprintf(`{"progress":%d}`, i), string(stream.Message().Params))
		}
		require.Nil(t, stream.Reply().Error)
	})
	t.Logf("%d events took %d round trips", count, trips)
	assert.Less(t, trips, count/10)
}

func TestALargeBroadcastIsSplitOverRoundTrips(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	sessions := []store.Session{s.create(time.Hour), s.create(time.Hour), s.create(time.Hour)}
	require.NoError(t, s.AppendAll(t.Context(), nil, everyone)) // loads the scripts
	data := bytes.Repeat([]byte("x"), 2<<20)

	assert.Equal(t, 6, s.meter.during(func() { require.NoError(t, s.AppendAll(t.Context(), data, everyone)) }))
	for _, session := range sessions {
		assert.Len(t, s.read(store.StreamID{Session: session.ID}), 2)
	}
}
