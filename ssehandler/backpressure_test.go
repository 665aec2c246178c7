package ssehandler_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

// smallLog keeps about 64 KiB of each stream.
var smallLog = setup{Memory: store.MemoryOptions{MaxStreamBytes: 64 << 10}}

func bulky(size int) []byte { return fmt.Appendf(nil, `{"pad":%q}`, strings.Repeat("x", size)) }

func TestACallThatOutrunsItsReaderWaitsAndLosesNothing(t *testing.T) {
	t.Parallel()
	const params = `{"n":120,"pad":8192}`
	for name, post := range map[string]func(*cluster) *mcptest.Response{
		"Streamable": func(c *cluster) *mcptest.Response { return c.a.client.Session(revPriming).Post(rpc("hold", params)) },
		"stateless":  func(c *cluster) *mcptest.Response { return c.a.client.Stateless("1", "hold", params) },
		"GET-first, from another replica": func(c *cluster) *mcptest.Response {
			session, stream := c.a.client.GetFirst()
			session.At(c.b.url).Post(rpc("hold", params))
			return stream
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, smallLog, func(t *testing.T, c *cluster) {
				stream := post(c)
				time.Sleep(20 * time.Second)
				require.Empty(t, c.script.holds, "the call is still sending")
				for n := 1; n <= 120; n++ {
					require.Equal(t, n, progressIn(t, stream.Message()))
				}
				c.script.held(t).release()
				assert.Nil(t, stream.Message().Error)
				assert.Empty(t, c.fired("EventsLost"))
			})
		})
	}
}

func TestAGETFirstClientThatDoesNotReadCannotPileUpResponses(t *testing.T) {
	t.Parallel()
	simulate(t, smallLog, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		request := rpc("echo", string(bulky(20<<10)))
		for range 2 { // one is stuck in the write, and one waits in the store
			session.Post(request)
			synctest.Wait()
		}
		status := make(chan int, 1)
		go func() { status <- session.Post(request).StatusCode }()
		time.Sleep(20 * time.Second)
		assert.Len(t, c.script.requests("echo"), 2)
		for range 3 {
			assert.Nil(t, stream.Reply().Error)
		}
		assert.Equal(t, http.StatusAccepted, receive(t, status))
	})
}

func TestAWriteThatStallsForThirtySecondsDropsTheConnection(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session, stream := c.a.client.GetFirst()
		c.a.send(t, session, "unread")
		time.Sleep(30*time.Second - time.Millisecond)
		assert.Empty(t, c.fired("StreamClosed"))
		time.Sleep(time.Millisecond)
		synctest.Wait()
		assert.Len(t, c.fired("StreamClosed"), 1)
		_, err := stream.Next()
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
		assert.Equal(t, "unread", c.a.client.Resume(stream.LastID).Event().Data)
	})
}

func TestAStalledReaderHoldsUpItsCallOnlyUntilItIsDropped(t *testing.T) {
	t.Parallel()
	simulate(t, smallLog, func(t *testing.T, c *cluster) {
		c.a.client.Session(revPlain).Post(rpc("hold", `{"n":120,"pad":8192}`))
		time.Sleep(31 * time.Second)
		assert.NoError(t, c.script.held(t).ctx.Err())

		c.a.client.Stateless("1", "hold", `{"n":120,"pad":8192}`)
		time.Sleep(31 * time.Second)
		require.NoError(t, c.script.requests("hold")[0].Notify(t.Context(), "note", nil))
		assert.ErrorIs(t, c.script.requests("hold")[1].Notify(t.Context(), "note", nil), backend.ErrClosed, "that one cannot resume")
	})
}

func TestASlowReaderGetsAMessageThatTakesLongerThanTheWriteTimeout(t *testing.T) {
	t.Parallel()
	simulate(t, smallLog, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		stream := session.Get()
		c.a.send(t, session, mcptest.Notification("note", string(bulky(2<<20))))
		for range 8 {
			time.Sleep(8 * time.Second)
			_, err := io.CopyN(io.Discard, stream.Body, 256<<10)
			require.NoError(t, err)
		}
		assert.True(t, strings.HasSuffix(stream.Block().Raw, "x\"}}\n\n"))
	})
}

func TestAClientThatStopsReadingDelaysNeitherBroadcastsNorOthers(t *testing.T) {
	t.Parallel()
	simulate(t, smallLog, func(t *testing.T, c *cluster) {
		_, stalled := c.a.client.GetFirst()
		_, reading := c.a.client.GetFirst()
		began := time.Now()
		for range 40 {
			require.NoError(t, c.b.Broadcast(t.Context(), "note", bulky(8<<10)))
			require.Equal(t, "note", reading.Message().Method)
			synctest.Wait()
		}
		assert.Zero(t, time.Since(began))

		stalled.Event()
		assert.Equal(t, ": lost 32 events: they were evicted from the store\n\n", stalled.Block().Raw)
		assert.Equal(t, "lost", stalled.Block().Type)
		assert.True(t, strings.HasSuffix(stalled.Block().ID, "_34"))
	})
}
