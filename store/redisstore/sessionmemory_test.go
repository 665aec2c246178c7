//go:build chaos

package redisstore_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
)

const mostRedisMemory = 100_000_000

// largeCalls is a session whose calls send a notification, wait for the gate, and return a large result.
type largeCalls struct {
	*scene
	client, session *mcptest.Client
	stack           *middleware.Stack
	gate            chan struct{}
	result          json.RawMessage
	progress        json.RawMessage
	repeats         int // of the notification
}

func newLargeCalls(t *testing.T, size int, redisArgs ...string) *largeCalls {
	c := &largeCalls{scene: newScene(t, redisArgs...), gate: make(chan struct{}), result: padded(size)}
	c.progress, c.repeats = []byte(`{"progress":1}`), 1
	var err error
	c.stack, err = middleware.New(backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		if req.Method != "large" {
			return nil, nil
		}
		var err error
		for i := 0; i < c.repeats && err == nil; i++ {
			err = req.Notify(ctx, "notifications/progress", c.progress)
		}
		select {
		case <-c.gate:
		case <-t.Context().Done():
		}
		return c.result, err
	}), middleware.Options{Core: ssehandler.Options{Store: c.Store, Logger: slog.New(slog.DiscardHandler)}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.stack.Shutdown(context.Background())) })
	server := httptest.NewServer(c.stack)
	t.Cleanup(server.Close)
	c.client = mcptest.NewClient(t, server.URL)
	c.session = c.client.Session(revision)
	return c
}

func (c *largeCalls) begin(id int) *mcptest.Response {
	call := c.session.Post(mcptest.Request(strconv.Itoa(id), "large", "{}"))
	require.Equal(c.t, "notifications/progress", call.Message().Method)
	return call
}

func (c *largeCalls) usedMemory() int {
	used, err := strconv.Atoi(c.admin.InfoMap(c.t.Context(), "memory").Item("Memory", "used_memory"))
	assert.NoError(c.t, err)
	return used
}

// watchMemory samples used_memory, which includes the buffers of connections, until the result is called.
func (c *largeCalls) watchMemory() (check func()) {
	stop, most := make(chan struct{}), make(chan int)
	go func() {
		for peak := 0; ; peak = max(peak, c.usedMemory()) {
			select {
			case <-stop:
				most <- peak
				return
			case <-time.After(tick):
			}
		}
	}()
	return func() {
		close(stop)
		peak := <-most
		c.t.Logf("used_memory was at most %d MB", peak/1e6)
		assert.Less(c.t, peak, mostRedisMemory)
	}
}

// awaitStandstill returns once the calls have stored nothing for a second.
func (c *largeCalls) awaitStandstill(session *mcptest.Client) {
	for before, now := "", "0"; now != before; now = c.admin.HGet(c.t.Context(), "mcpsse:{"+session.SessionID()+"}", "writes").Val() {
		before = now
		time.Sleep(time.Second)
	}
}

func padded(size int) json.RawMessage { return []byte(`{"text":"` + strings.Repeat("x", size) + `"}`) }

func TestConnectedClientsThatDoNotReadTakeUnder100MBAndLoseNothing(t *testing.T) {
	for name, row := range map[string]struct{ calls, repeats, progress, result int }{
		"results behind a notification": {24, 1, 6 << 20, 6 << 20},
		"small notifications":           {64, 800, 8 << 10, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := newLargeCalls(t, row.result)
			c.progress, c.repeats = padded(row.progress), row.repeats
			close(c.gate)
			defer c.watchMemory()()
			calls := make([]*mcptest.Response, row.calls)
			var posts, reads sync.WaitGroup
			for i := range calls {
				posts.Go(func() {
					calls[i] = c.session.With("Accept", "text/event-stream").Post(mcptest.Request(strconv.Itoa(i), "large", "{}"))
				})
			}
			posts.Wait()
			c.awaitStandstill(c.session)
			assert.Nil(t, c.session.Post(mcptest.Request(`"small"`, "ping", "{}")).Reply().Error)
			for _, call := range calls {
				call.Patience = time.Minute
				reads.Go(func() { assert.Equal(t, [2]int{row.repeats, 1}, c.count(call, 1)) })
			}
			reads.Wait()
		})
	}
}

// count reads up to so many responses, and returns how many whole notifications and results came.
func (c *largeCalls) count(stream *mcptest.Response, responses int) (whole [2]int) {
	for responses > 0 {
		block, err := stream.Next()
		switch {
		case !assert.NoError(c.t, err):
			return whole
		case strings.HasSuffix(block.Data, `"params":`+string(c.progress)+"}"):
			whole[0]++
		case strings.HasPrefix(block.Data, `{"jsonrpc":"2.0","id":`):
			if responses--; strings.Contains(block.Data[:40], `"result"`) && len(block.Data) > len(c.result) {
				whole[1]++
			}
		}
	}
	return whole
}

func TestAnHTTPSSEClientThatDoesNotReadTakesUnder100MBAndLosesNothing(t *testing.T) {
	const calls = 40
	c := newLargeCalls(t, 4<<20)
	defer c.watchMemory()()
	session, stream := c.client.GetFirst()
	for i := range calls {
		session.Post(mcptest.Request(strconv.Itoa(i), "large", "{}"))
	}
	close(c.gate)
	c.awaitStandstill(session)
	assert.Equal(t, [2]int{calls, calls}, c.count(stream, calls))
}

func TestAHundredFinishedCallsOf4MiBTakeUnder100MB(t *testing.T) {
	c := newLargeCalls(t, 4<<20)
	close(c.gate)
	most := 0
	for i := range 100 {
		call := c.begin(i)
		require.Len(t, call.Reply().Result, len(c.result))
		call.Cut()
		most = max(most, c.usedMemory())
	}
	t.Logf("used_memory was at most %d MB", most/1e6)
	assert.Less(t, most, mostRedisMemory)
}

func TestAbandonedCallsLeaveRoomForOtherClients(t *testing.T) {
	const calls = 64
	c := newLargeCalls(t, 8<<20, "--maxmemory", "100mb")
	var lastIDs []string
	for i := range calls {
		call := c.begin(i)
		call.Cut()
		lastIDs = append(lastIDs, call.LastID)
	}
	require.Eventually(t, func() bool {
		for _, key := range c.keys("*:s:*[^:]?") {
			if c.admin.HExists(t.Context(), key, "holder").Val() {
				return false
			}
		}
		return true
	}, mcptest.Patience, tick, "the server has not noticed that its clients have left")
	close(c.gate)
	require.Eventually(t, func() bool { return len(c.keys("*:l")) == 0 }, 4*mcptest.Patience, 10*tick, "the calls have not ended")

	t.Logf("used_memory is %d MB", c.usedMemory()/1e6)
	assert.Less(t, c.usedMemory(), mostRedisMemory)
	c.client.Session(revision)
	kept := 0
	for _, id := range lastIDs {
		resumed := c.session.Resume(id)
		if resumed.StatusCode == http.StatusBadRequest {
			assert.Contains(t, resumed.Text(), "its events are lost")
			continue
		}
		assert.Len(t, resumed.Reply().Result, len(c.result))
		resumed.Cut()
		kept++
	}
	assert.Equal(t, 3, kept)
}

func TestEightResultsOf16MiBAtOnceAllArrive(t *testing.T) {
	c := newLargeCalls(t, 16<<20)
	defer c.watchMemory()()
	var group sync.WaitGroup
	for i := range 8 {
		call := c.begin(i)
		t.Cleanup(call.Cut)
		group.Go(func() { assert.Equal(t, len(c.result), len(call.Reply().Result)) })
	}
	close(c.gate)
	group.Wait()
}
