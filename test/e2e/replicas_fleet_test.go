package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
)

// fleet is three replicas and their Redis.
type fleet struct {
	t        *testing.T
	redis    *redistest.Server
	replicas []*mcptest.Process
	client   *mcptest.Client // in no session
	turn     int
	jobs     int
}

func newFleet(t *testing.T, redisArgs ...string) *fleet {
	f := &fleet{t: t, redis: redistest.Start(t, redisArgs...)}
	self, err := os.Executable()
	require.NoError(t, err)
	for range 3 {
		cmd := exec.Command(self)
		cmd.Env = append(os.Environ(), redisVariable+"="+f.redis.Addr)
		f.replicas = append(f.replicas, mcptest.Start(t, cmd))
	}
	f.client = mcptest.NewClient(t, f.replicas[0].URL)
	return f
}

func urls(replicas []*mcptest.Process) (urls []string) {
	for _, replica := range replicas {
		urls = append(urls, replica.URL)
	}
	return urls
}

// at points c at one replica.
func (f *fleet) at(i int, c *mcptest.Client) *mcptest.Client { return c.At(f.replicas[i].URL) }

// next points c at the next replica in turn.
func (f *fleet) next(c *mcptest.Client) *mcptest.Client {
	f.turn++
	return f.at(f.turn%len(f.replicas), c)
}

func toolParams(t *testing.T, name string, args arguments) string {
	data, err := json.Marshal(args)
	require.NoError(t, err)
	return fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, data)
}

// tell runs a tool outside any session.
func tell(t *testing.T, c *mcptest.Client, name string, args arguments) string {
	t.Helper()
	return textOf(t, c.Stateless("1", "tools/call", toolParams(t, name, args)).Reply())
}

func textOf(t *testing.T, reply mcptest.Message) string {
	t.Helper()
	require.Nil(t, reply.Error)
	var result struct{ Content []struct{ Text string } }
	require.NoError(t, json.Unmarshal(reply.Result, &result))
	require.Len(t, result.Content, 1)
	return result.Content[0].Text
}

// session is a client of either generation that has sessions, on the wire.
type session struct {
	*mcptest.Client
	f *fleet
	// stream is the one stream of a GET-first session, and nil in a Streamable one.
	stream *mcptest.Response
}

// sessionKinds are the generations that have sessions, with and without priming events.
var sessionKinds = []string{getFirstRevision, "2025-06-18", "2025-11-25"}

// open initializes a session. That of 2024-11-05 is GET-first.
func (f *fleet) open(revision string) *session {
	s := &session{f: f}
	if revision != getFirstRevision {
		s.Client = f.next(f.client).Session(revision)
		return s
	}
	s.Client, s.stream = f.next(f.client).GetFirst()
	require.Nil(f.t, s.request(f.next(s.Client), mcptest.Initialize(revision)).Reply().Error)
	s.accept(f.next(s.Client), mcptest.Notification("notifications/initialized", "{}"))
	return s
}

func (f *fleet) openAll() (sessions []*session) {
	for _, revision := range sessionKinds {
		sessions = append(sessions, f.open(revision))
	}
	return sessions
}

// accept posts a message that must get 202.
func (s *session) accept(c *mcptest.Client, body string) {
	s.T.Helper()
	require.Equal(s.T, http.StatusAccepted, c.Post(body).StatusCode)
}

// request posts a request, and returns where its response will come.
func (s *session) request(c *mcptest.Client, body string) *mcptest.Response {
	s.T.Helper()
	if s.stream == nil {
		return c.Post(body)
	}
	s.accept(c, body)
	return s.stream
}

// listen opens the listening stream at a replica, in the place of any other.
func (s *session) listen(i int) *mcptest.Response {
	s.T.Helper()
	stream := s.f.at(i, s.Client).Get()
	require.Equal(s.T, http.StatusOK, stream.StatusCode)
	if s.stream != nil {
		s.stream = stream
	}
	return stream
}

var ping = mcptest.Request(`"ping"`, "ping", "{}")

// requireAlive has every replica serve the session.
func (s *session) requireAlive() {
	s.T.Helper()
	for range s.f.replicas {
		text := textOf(s.f.t, s.request(s.f.next(s.Client), mcptest.Request("9", "tools/call", toolParams(s.f.t, "whoami", arguments{}))).Reply())
		require.Contains(s.T, text, "mcptest")
	}
}

// requireGone has every replica refuse the session.
func (s *session) requireGone() {
	s.T.Helper()
	for i := range s.f.replicas {
		require.Equal(s.T, http.StatusNotFound, s.f.at(i, s.Client).Post(ping).StatusCode)
		require.Equal(s.T, http.StatusNotFound, s.f.at(i, s.Client).Get().StatusCode)
	}
}

// note returns a notification that carries a number.
func note(n int) json.RawMessage {
	return json.RawMessage(mcptest.Notification("notifications/note", fmt.Sprintf(`{"n":%d}`, n)))
}

// send has the next replica send the session a note.
func (s *session) send(n int) {
	s.T.Helper()
	tell(s.f.t, s.f.next(s.f.client), "send", arguments{Session: s.SessionID(), Data: note(n)})
}

func requireNote(t *testing.T, stream *mcptest.Response, n int) {
	t.Helper()
	require.JSONEq(t, fmt.Sprintf(`{"n":%d}`, n), string(stream.Message().Params))
}

// listenStateless opens a subscriptions/listen stream for changes of the tools.
func (f *fleet) listenStateless(i int) *mcptest.Response {
	stream := f.at(i, f.client).Stateless("1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
	require.Equal(f.t, "notifications/subscriptions/acknowledged", stream.Message().Method)
	return stream
}

// broadcast has the next replica announce a change of the tools that carries a number.
func (f *fleet) broadcast(n int) {
	f.t.Helper()
	tell(f.t, f.next(f.client), "broadcast", arguments{Method: "notifications/tools/list_changed", Data: fmt.Appendf(nil, `{"n":%d}`, n)})
}

func requireBroadcast(t *testing.T, stream *mcptest.Response, n int) {
	t.Helper()
	message := stream.Message()
	require.Equal(t, "notifications/tools/list_changed", message.Method)
	var params struct{ N int }
	require.NoError(t, json.Unmarshal(message.Params, &params))
	require.Equal(t, n, params.N)
}
