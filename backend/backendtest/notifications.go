package backendtest

import (
	"fmt"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

const (
	resourceUpdated = "notifications/resources/updated"
	toolsChanged    = "notifications/tools/list_changed"
	resourceA       = `{"uri":"test://a"}`
	resourceB       = `{"uri":"test://b"}`
)

// A client gets the logs at its level and above. The level is the session's, or else the request's.
func checkLogLevels(s *scene) {
	client := s.connect()
	for _, c := range []struct {
		level string
		want  []string
	}{{"error", []string{"error"}}, {"debug", []string{"info", "error"}}, {"emergency", nil}} {
		meta := "{}"
		if s.revision == statelessRevision {
			meta = fmt.Sprintf(`{"io.modelcontextprotocol/logLevel":%q}`, c.level)
		} else {
			s.set(client, "logging/setLevel", fmt.Sprintf(`{"level":%q}`, c.level))
		}
		assert.Equal(s, c.want, s.logs(client, meta), "at the level %s", c.level)
	}
	if s.revision == statelessRevision {
		assert.Empty(s, s.logs(client, "{}"), "without a level")
	}
}

// logs calls the tool log, and returns the levels of the logs on its stream.
func (s *scene) logs(client *mcptest.Client, meta string) (levels []string) {
	s.Helper()
	r := s.request(client, s.nextID(), "tools/call", `{"name":"log","arguments":{},"_meta":`+meta+`}`)
	message := r.Message()
	for ; message.Method != ""; message = r.Message() {
		levels = append(levels, s.decode(message, "notifications/message").Level)
	}
	assert.Equal(s, "done", s.text(message))
	return levels
}

// A session hears of the resources that it has subscribed to, and of changed tools, on its listening stream.
func checkSubscriptions(s *scene) {
	client := s.connect()
	stream := client.Get()
	s.set(client, "resources/subscribe", resourceA)
	s.call(client, "update", resourceB)
	s.call(client, "update", resourceA)
	assert.Equal(s, "test://a", s.nextUpdate(stream))

	s.set(client, "resources/unsubscribe", resourceA)
	s.set(client, "resources/subscribe", resourceB)
	s.call(client, "update", resourceA)
	s.call(client, "update", resourceB)
	assert.Equal(s, "test://b", s.nextUpdate(stream))

	s.call(client, "change", "{}")
	s.decode(stream.Message(), toolsChanged)
}

// nextUpdate returns the URI of the next update. A server that has just started may announce its lists before it.
func (s *scene) nextUpdate(stream *mcptest.Response) string {
	s.Helper()
	for {
		if message := stream.Message(); message.Method == resourceUpdated {
			return s.decode(message, resourceUpdated).URI
		}
	}
}

// Each subscriptions/listen is acknowledged first, and then gets only what it asked for, under its own id.
func checkListen(s *scene) {
	client := s.connect()
	next := func(stream *mcptest.Response, id, method string) notification {
		s.Helper()
		params := s.decode(stream.Message(), method)
		assert.Equal(s, id, string(params.Meta.SubscriptionID))
		return params
	}
	listen := func(id, filter string) *mcptest.Response {
		stream := s.request(client, id, "subscriptions/listen", `{"notifications":`+filter+`}`)
		next(stream, id, "notifications/subscriptions/acknowledged")
		return stream
	}
	resources := listen(`"mine"`, `{"resourceSubscriptions":["test://a"]}`)
	tools := listen(`41`, `{"toolsListChanged":true}`)

	s.call(client, "update", resourceB)
	s.call(client, "change", "{}")
	next(tools, `41`, toolsChanged)
	tools.Cut()
	s.call(client, "update", resourceA)
	assert.Equal(s, "test://a", next(resources, `"mine"`, resourceUpdated).URI)
}
