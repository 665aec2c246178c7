package backendtest

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// All progress comes in order, with the client's token, on the call's stream and before its result.
func checkProgress(s *scene) {
	const steps = 50
	client := s.connect()
	for _, id := range []string{`7`, `"seven"`} {
		r := s.start(client, id, "progress", fmt.Sprintf(`{"steps":%d}`, steps))
		for step := range steps {
			params := s.decode(r.Message(), "notifications/progress")
			require.Equal(s, id, string(params.ProgressToken))
			require.EqualValues(s, step+1, params.Progress)
		}
		reply := r.Message()
		assert.Equal(s, "done", s.text(reply))
		assert.Equal(s, id, string(reply.ID))
	}
}

// The server's JSON-RPC errors keep their codes.
func checkErrors(s *scene) {
	client := s.connect()
	for _, c := range []struct {
		method, params string
		code           int
	}{{"tools/call", `{"name":"no_such"}`, backend.CodeInvalidParams}, {"no/such", `{}`, backend.CodeMethodNotFound}} {
		failure := s.request(client, s.nextID(), c.method, c.params).Reply().Error
		require.NotNil(s, failure, c.method)
		assert.Equal(s, c.code, failure.Code, c.method)
	}
}

// A cancellation reaches its call and no other. Without a session, the client cancels by disconnecting.
func checkCancellation(s *scene) {
	client := s.connect()
	cancelled, spared := s.startWaiting(client, `"cancelled"`, ""), s.startWaiting(client, `"spared"`, "spared")
	s.requireWaiting(client, "2")
	if s.revision == statelessRevision {
		cancelled.Cut()
	} else {
		s.post(client, mcptest.Notification("notifications/cancelled", `{"requestId":"cancelled"}`))
	}
	s.requireWaiting(client, "1")
	s.call(client, "release", "{}")
	assert.Equal(s, "spared", s.text(spared.Reply()))
}

// Calls that have the same id and progress token each get their own messages, from one client or from two.
func checkOneIDTwice(s *scene) {
	one, other := s.connect(), s.connect()
	calls := map[string]*mcptest.Response{
		"first":  s.startWaiting(one, `"same"`, "first"),
		"second": s.startWaiting(one, `"same"`, "second"),
		"third":  s.startWaiting(other, `"same"`, "third"),
	}
	s.call(one, "release", "{}")
	s.call(other, "release", "{}")
	for text, r := range calls {
		reply := r.Message()
		assert.Equal(s, text, s.text(reply))
		assert.Equal(s, `"same"`, string(reply.ID))
	}
}

// A request to the client goes out on the stream of its call, and the tool gets the answer or the error.
func checkRequestsToTheClient(s *scene) {
	client := s.connect()
	for _, c := range []struct{ method, result, want string }{
		{"elicitation/create", `{"action":"decline"}`, "decline"},
		{"sampling/createMessage", `{"role":"assistant","model":"small","content":{"type":"text","text":"yes"}}`, "small"},
		{"roots/list", `{"roots":[{"uri":"file:///project"}]}`, "file:///project"},
	} {
		r, question := s.ask(client, c.method)
		s.answer(client, question, `"result":`+c.result)
		assert.Equal(s, c.want, s.text(r.Reply()))
	}

	r, question := s.ask(client, "roots/list")
	s.answer(client, question, `"error":{"code":-1,"message":"the user has refused"}`)
	if reply := r.Reply(); reply.Error == nil {
		assert.Regexp(s, `"isError":\s*true`, string(reply.Result))
	}
}

// ask returns a running call of the tool ask, and the request that it has sent.
func (s *scene) ask(client *mcptest.Client, method string) (*mcptest.Response, mcptest.Message) {
	s.Helper()
	r := s.start(client, s.nextID(), "ask", fmt.Sprintf(`{"method":%q}`, method))
	question := r.Message()
	require.Equal(s, method, question.Method)
	return r, question
}

func (s *scene) answer(client *mcptest.Client, question mcptest.Message, member string) {
	s.Helper()
	s.post(client, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, question.ID, member))
}
