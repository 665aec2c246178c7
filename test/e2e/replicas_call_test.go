package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// call is a running call of the tool work, as its client sees it.
type call struct {
	t       *testing.T
	session *session
	id      string
	runner  *mcptest.Client // reaches the replica that runs the call, outside the session
	stream  *mcptest.Response

	made, seen int // steps
}

// begin starts a call on one replica, and reads its first step.
func (s *session) begin(i int) *call {
	f := s.f
	f.jobs++
	c := &call{t: f.t, session: s, id: strconv.Itoa(100 + f.jobs), runner: f.at(i, f.client)}
	c.advance(1)
	c.stream = s.request(f.at(i, s.Client), mcptest.Request(c.id, "tools/call", toolParams(f.t, "work", arguments{Job: c.id})))
	c.catchUp()
	return c
}

// advance makes the call report so many more steps. It needs no store.
func (c *call) advance(steps int) {
	c.t.Helper()
	c.made += steps
	tell(c.t, c.runner, "advance", arguments{Job: c.id, Steps: steps})
}

// read requires the next messages to be the next steps.
func (c *call) read(steps int) {
	c.t.Helper()
	for range steps {
		message := c.stream.Message()
		require.Equal(c.t, "notifications/progress", message.Method, "error: %v", message.Error)
		var params struct{ Progress int }
		require.NoError(c.t, json.Unmarshal(message.Params, &params))
		c.seen++
		require.Equal(c.t, c.seen, params.Progress)
	}
}

func (c *call) catchUp() {
	c.t.Helper()
	c.read(c.made - c.seen)
}

// resume drops the connection, and goes on at one replica after the given event.
func (c *call) resume(i int, lastEventID string) {
	c.t.Helper()
	s := c.session
	c.stream.Cut()
	c.stream = s.f.at(i, s.Client).Resume(lastEventID)
	require.Equal(c.t, http.StatusOK, c.stream.StatusCode)
	c.stream.LastID = lastEventID
	if s.stream != nil {
		s.stream = c.stream
	}
}

// finish requires the rest of the steps, and then the result.
func (c *call) finish() {
	c.t.Helper()
	tell(c.t, c.runner, "finish", arguments{Job: c.id})
	c.catchUp()
	reply := c.stream.Message()
	require.Equal(c.t, c.id, string(reply.ID))
	require.Equal(c.t, fmt.Sprintf("did %d", c.made), textOf(c.t, reply))
}

// outcome waits until the tool has returned, and says why it did.
func (c *call) outcome() string {
	c.t.Helper()
	return tell(c.t, c.runner, "outcome", arguments{Job: c.id})
}

// question is a call of the tool ask that waits for its answer.
type question struct {
	session *session
	asker   int
	id      json.RawMessage
	stream  *mcptest.Response
}

func (s *session) ask(i int) *question {
	s.T.Helper()
	stream := s.request(s.f.at(i, s.Client), mcptest.Request("7", "tools/call", toolParams(s.f.t, "ask", arguments{})))
	asked := stream.Message()
	require.Equal(s.T, "elicitation/create", asked.Method)
	return &question{session: s, asker: i, id: asked.ID, stream: stream}
}

// answer answers at one replica, and requires the result from the one that asked.
func (q *question) answer(i int) {
	s := q.session
	s.T.Helper()
	s.accept(s.f.at(i, s.Client), fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"decline"}}`, q.id))
	require.Equal(s.T, "decline at "+s.f.replicas[q.asker].URL, textOf(s.f.t, q.stream.Reply()))
}
