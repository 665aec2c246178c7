//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

const (
	// loadPause is a worker's rest between two calls, and maxCalls the most that it makes.
	loadPause = 20 * time.Millisecond
	maxCalls  = 3000
)

// errand is a call of a tool of examples/full, and the text that it must return.
type errand struct{ tool, arguments, want string }

var errands = []errand{
	{"echo", `{"text":"hello"}`, "hello"},
	{"count", `{"n":4,"interval_ms":20}`, "counted 4"},
	// Before 2025-11-25, go-sdk's client gives up when its listening stream ends six times without an event.
	{"announce", `{}`, "announced"},
	{"confirm", `{}`, "decline"},
}

// longErrand keeps a call running on a replica while that shuts down.
var longErrand = errand{"count", `{"n":6,"interval_ms":120}`, "counted 6"}

// load is clients of every generation, each in one session throughout. A failed call fails the test.
type load struct {
	t       *testing.T
	stopped atomic.Bool
	workers sync.WaitGroup
	counts  []*atomic.Int64 // of each worker's calls
}

func startLoad(t *testing.T, url string) *load {
	ctx, cancel := context.WithTimeout(t.Context(), 2*mcptest.Patience)
	t.Cleanup(cancel)
	l := &load{t: t}
	t.Cleanup(l.stop)
	for _, revision := range []string{"2025-03-26", "2025-06-18", "2025-11-25", statelessRevision} {
		client := connect(ctx, t, url, revision, mcp.ClientOptions{})
		run := func(e errand) (string, error) {
			return callTool(ctx, client, &mcp.CallToolParams{Name: e.tool, Arguments: json.RawMessage(e.arguments), Meta: mcp.Meta{"progressToken": "p"}})
		}
		l.add(revision, run, errands...)
		l.add(revision, run, longErrand)
	}
	l.add(getFirstRevision, newEventSource(t, url).run, errands...)
	l.add(getFirstRevision, newEventSource(t, url).run, longErrand)
	return l
}

func (l *load) add(revision string, run func(errand) (string, error), errands ...errand) {
	count := &atomic.Int64{}
	l.counts = append(l.counts, count)
	l.workers.Go(func() {
		for i := 0; i < maxCalls && !l.stopped.Load(); i++ {
			e := errands[i%len(errands)]
			text, err := run(e)
			if !assert.NoError(l.t, err, "%s, %s", revision, e.tool) || !assert.Equal(l.t, e.want, text) {
				return
			}
			count.Add(1)
			time.Sleep(loadPause)
		}
	})
}

// awaitRound waits until every worker has finished another call.
func (l *load) awaitRound() {
	var before []int64
	for _, count := range l.counts {
		before = append(before, count.Load())
	}
	for i, count := range l.counts {
		require.Eventually(l.t, func() bool { return count.Load() > before[i] || l.t.Failed() }, mcptest.Patience, tick)
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.workers.Wait()
}

func (l *load) calls() (sum int64) {
	for _, count := range l.counts {
		sum += count.Load()
	}
	return sum
}

// eventSource is a GET-first client that reconnects as browsers do. That of go-sdk never reconnects.
type eventSource struct {
	client *mcptest.Client
	stream *mcptest.Response
	lastID string
	calls  int
}

func newEventSource(t *testing.T, url string) *eventSource {
	client, stream := mcptest.NewClient(t, url).GetFirst()
	client.Post(mcptest.Initialize("2025-06-18"))
	require.Nil(t, stream.Reply().Error)
	client.Post(mcptest.Notification("notifications/initialized", "{}"))
	return &eventSource{client: client, stream: stream, lastID: stream.LastID}
}

func (s *eventSource) post(body string) error {
	r, err := s.client.Try(http.MethodPost, body)
	if err == nil && r.StatusCode != http.StatusAccepted {
		err = errors.New(r.Status)
	}
	return err
}

func (s *eventSource) run(e errand) (string, error) {
	s.calls++
	id := strconv.Itoa(s.calls)
	err := s.post(mcptest.Request(id, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"progressToken":"p"}}`, e.tool, e.arguments)))
	for err == nil {
		var message mcptest.Message
		switch message, err = s.next(); {
		case message.Method == "elicitation/create":
			err = s.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"decline"}}`, message.ID))
		case err == nil && message.Method == "":
			var result struct{ Content []struct{ Text string } }
			if json.Unmarshal(message.Result, &result) != nil || len(result.Content) != 1 || string(message.ID) != id {
				return "", fmt.Errorf("call %s got the response to %s, with error %v", id, message.ID, message.Error)
			}
			return result.Content[0].Text, nil
		}
	}
	return "", err
}

// next returns the next message, whose id must follow the last one's.
func (s *eventSource) next() (message mcptest.Message, err error) {
	for {
		block, err := s.stream.Next()
		if errors.Is(err, io.EOF) {
			if s.stream, err = s.client.With("Last-Event-ID", s.lastID).Try(http.MethodGet, ""); err == nil && s.stream.StatusCode != http.StatusOK {
				err = errors.New(s.stream.Status)
			}
		}
		if err != nil {
			return message, err
		}
		if block.Type != "message" {
			continue
		}
		cut := strings.LastIndex(s.lastID, "_") + 1
		if n, _ := strconv.Atoi(s.lastID[cut:]); block.ID != s.lastID[:cut]+strconv.Itoa(n+1) {
			return message, fmt.Errorf("event %s follows %s", block.ID, s.lastID)
		}
		s.lastID = block.ID
		return message, json.Unmarshal([]byte(block.Data), &message)
	}
}
