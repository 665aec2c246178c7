//go:build interop

package interop

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// behindNginx runs a test over each protocol, with a client of an nginx before examples/full.
func behindNginx(t *testing.T, directives string, args []string, test func(t *testing.T, client *mcptest.Client)) {
	for name, config := range map[string]nginxConfig{
		"HTTP1 to HTTP1.0":         {Directives: "proxy_http_version 1.0;"}, // the default of most versions
		"HTTP1 to HTTP1.1":         {Directives: `proxy_http_version 1.1; proxy_set_header Connection "";`},
		"HTTP2 to HTTP1.0":         {HTTP2: true, Directives: "proxy_http_version 1.0;"},
		"HTTP2 to HTTP1.1":         {HTTP2: true, Directives: `proxy_http_version 1.1; proxy_set_header Connection "";`},
		"HTTP1 to HTTP1.1, parked": {Directives: `proxy_http_version 1.1; proxy_set_header Connection "";`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config.Directives += directives
			park := "-park-idle=" + strconv.FormatBool(strings.HasSuffix(name, "parked"))
			server := start(t, "examples/full", append([]string{"-allow-host", publicHost, park}, args...)...)
			client := startNginx(t, server.URL, config)
			require.Equal(t, config.HTTP2, client.Do(http.MethodHead, "").ProtoMajor == 2)
			test(t, client)
		})
	}
}

// nginxGetFirst opens an HTTP+SSE session, and returns a client of its endpoint.
func nginxGetFirst(t *testing.T, client *mcptest.Client) (*mcptest.Client, *mcptest.Response) {
	stream := client.Get()
	session := client.At(strings.TrimSuffix(client.URL, "/mcp") + stream.Event().Data)
	session.Post(mcptest.Initialize("2024-11-05"))
	require.Nil(t, stream.Reply().Error)
	return session, stream
}

func nginxListen(t *testing.T, client *mcptest.Client) *mcptest.Response {
	stream := client.Stateless("1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
	require.Equal(t, "notifications/subscriptions/acknowledged", stream.Message().Method)
	return stream
}

func nginxAnnounce(t *testing.T, client *mcptest.Client) {
	require.Nil(t, client.Stateless("1", "tools/call", `{"name":"announce"}`).Reply().Error)
}

func nginxDecline(t *testing.T, session *mcptest.Client, question mcptest.Message) {
	require.Equal(t, "elicitation/create", question.Method)
	answer := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"decline"}}`, question.ID)
	require.Equal(t, http.StatusAccepted, session.Post(answer).StatusCode)
}

var nginxConfirm = mcptest.Request("1", "tools/call", `{"name":"confirm"}`)

// Nothing more is written to a stream until the client has acted on its last
// event, so an event that waited in a buffer would never come.
func TestNginxPassesEachEventOnAsItIsSent(t *testing.T) {
	behindNginx(t, "", []string{"-keepalive", "1h"}, func(t *testing.T, client *mcptest.Client) {
		getFirst, stream := nginxGetFirst(t, client)
		getFirst.Post(nginxConfirm)
		nginxDecline(t, getFirst, stream.Message())
		assert.Contains(t, string(stream.Reply().Result), "decline")

		session := client.Session("2025-11-25")
		call := session.Post(nginxConfirm)
		nginxDecline(t, session, call.Message())
		assert.Contains(t, string(call.Reply().Result), "decline")
		assert.True(t, call.Uncompressed, "nginx has used gzip")

		listeners := []*mcptest.Response{stream, session.Get(), nginxListen(t, client)}
		for range 3 {
			nginxAnnounce(t, client)
			for _, listener := range listeners {
				assert.Equal(t, "notifications/tools/list_changed", listener.Message().Method)
				assert.True(t, listener.Uncompressed, "nginx has used gzip")
			}
		}
	})
}

// This is the control for the test above: the same nginx does buffer.
func TestNginxHoldsEventsBackIfItIgnoresTheBufferingHeader(t *testing.T) {
	server := start(t, "examples/full", "-allow-host", publicHost)
	client := startNginx(t, server.URL, nginxConfig{Directives: "proxy_ignore_headers X-Accel-Buffering;"})
	client.HTTP.Timeout = 500 * time.Millisecond
	stream, err := client.Try(http.MethodGet, "")
	if err == nil {
		_, err = stream.Next()
	}
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestNginxBehindAnotherStreamsIfItPassesTheBufferingHeaderOn(t *testing.T) {
	server := start(t, "examples/full", "-allow-host", publicHost, "-keepalive", "1h")
	inner := startNginx(t, server.URL, nginxConfig{Directives: "proxy_pass_header X-Accel-Buffering;"})
	nginxGetFirst(t, startNginx(t, inner.URL, nginxConfig{HTTP2: true}))
}

func TestNginxClientsResumeWhereTheyWereCut(t *testing.T) {
	behindNginx(t, "", nil, func(t *testing.T, client *mcptest.Client) {
		session := client.Session("2025-11-25")
		call := session.Post(nginxConfirm)
		question := call.Message()
		call.Cut()
		nginxDecline(t, session, question)
		resumed := session.Resume(call.LastID)
		assert.Contains(t, string(resumed.Message().Result), "decline")
		resumed.Text()

		getFirst, stream := nginxGetFirst(t, client)
		stream.Cut()
		getFirst.Post(mcptest.Request("2", "tools/call", `{"name":"count","arguments":{"n":3},"_meta":{"progressToken":1}}`))
		resumed = client.Resume(stream.LastID)
		for step := 1; step <= 3; step++ {
			assert.JSONEq(t, fmt.Sprintf(`{"progressToken":1,"progress":%d,"total":3}`, step), string(resumed.Message().Params))
		}
		assert.Contains(t, string(resumed.Message().Result), "counted 3")

		// nginx still holds the older GET open.
		older := session.Get()
		older.Event()
		newer := session.Resume(older.LastID)
		nginxAnnounce(t, client)
		assert.Equal(t, "notifications/tools/list_changed", newer.Message().Method)
		assert.NotContains(t, older.Text(), "list_changed")
		assert.Equal(t, http.StatusNoContent, session.Do(http.MethodDelete, "").StatusCode)
		newer.Text()
	})
}

func TestNginxKeepsSilentStreamsPastItsReadTimeout(t *testing.T) {
	const timeout = "proxy_read_timeout 2s;"
	behindNginx(t, timeout, []string{"-keepalive", "100ms"}, func(t *testing.T, client *mcptest.Client) {
		session := client.Session("2025-11-25")
		_, getFirst := nginxGetFirst(t, client)
		listeners := []*mcptest.Response{getFirst, session.Get(), nginxListen(t, client)}
		const silent = `{"name":"count","arguments":{"n":1,"interval_ms":3000}}`
		calls := []*mcptest.Response{session.Post(mcptest.Request("1", "tools/call", silent)), client.Stateless("1", "tools/call", silent)}

		// The control is a stream that began later and has no keep-alives: nginx ends it.
		mute := start(t, "examples/full", "-allow-host", publicHost, "-keepalive", "1h")
		control := startNginx(t, mute.URL, nginxConfig{Directives: timeout}).Get()
		control.Event()
		_, err := control.Next()
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)

		for _, call := range calls {
			assert.Contains(t, string(call.Reply().Result), "counted 1")
		}
		nginxAnnounce(t, client)
		for _, listener := range listeners {
			assert.Equal(t, "notifications/tools/list_changed", listener.Message().Method)
		}
	})
}

func TestNginxPassesThePublicHostOnWhichMustBeListed(t *testing.T) {
	refused := startNginx(t, start(t, "examples/full").URL, nginxConfig{}).Get()
	assert.Equal(t, http.StatusForbidden, refused.StatusCode)
	assert.Regexp(t, publicHost+".*AllowedHosts", refused.Reply().Error.Message)

	client := startNginx(t, start(t, "examples/full", "-allow-host", publicHost).URL, nginxConfig{HTTP2: true})
	client.With("Origin", "https://"+publicHost).Session("2025-11-25")
	assert.Equal(t, http.StatusForbidden, client.With("Origin", "https://other.example.test").Get().StatusCode)
}

func TestNginxNeedsItsBodyLimitRaisedForLargeMessages(t *testing.T) {
	server, text := start(t, "examples/full", "-allow-host", publicHost), strings.Repeat("x", 2<<20)
	call := mcptest.Request("1", "tools/call", `{"name":"echo","arguments":{"text":"`+text+`"}}`)

	session := startNginx(t, server.URL, nginxConfig{}).Session("2025-11-25")
	assert.Equal(t, http.StatusRequestEntityTooLarge, session.Post(call).StatusCode)
	session = startNginx(t, server.URL, nginxConfig{Directives: "client_max_body_size 16m;"}).Session("2025-11-25")
	assert.Greater(t, len(session.Post(call).Reply().Result), len(text))
}
