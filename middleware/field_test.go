package middleware_test

// The field tests put what real clients, proxies and operators do to a go-sdk
// server behind the whole stack. This file is their harness.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
)

const (
	revGetFirst  = "2024-11-05"
	revBatches   = "2025-03-26"
	revPlain     = "2025-06-18"
	revPriming   = "2025-11-25"
	revStateless = "2026-07-28"

	fieldRoot = "http://localhost"
)

var (
	everyGeneration = []string{revGetFirst, revPriming, revStateless}
	withSessions    = []string{revGetFirst, revPriming}
)

// fieldSetup describes a deployment. The zero value has the defaults throughout.
type fieldSetup struct {
	middleware.Options
	// Front is put before the stack.
	Front func(http.Handler) http.Handler
	// Timeout is the server's ReadTimeout and WriteTimeout.
	Timeout time.Duration
	HTTP2   bool
}

// field is a running deployment, and the revision that its clients speak.
type field struct {
	*testing.T
	revision string
	sdk      *mcp.Server
	stack    *middleware.Stack
	client   *mcptest.Client // in no session
}

// inField runs a test for each revision in a synctest bubble, where time is exact and costs nothing.
func inField(t *testing.T, revisions []string, setup fieldSetup, test func(f *field)) {
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(deploy(t, revision, setup)) })
		})
	}
}

func deploy(t *testing.T, revision string, setup fieldSetup) *field {
	f := &field{T: t, revision: revision, sdk: fieldServer()}
	setup.Logger = slog.New(slog.DiscardHandler)
	var err error
	f.stack, err = middleware.New(gosdk.New(f.sdk), setup.Options)
	require.NoError(t, err)

	var protocols http.Protocols
	protocols.SetHTTP1(!setup.HTTP2)
	protocols.SetUnencryptedHTTP2(setup.HTTP2)
	server := &http.Server{
		Handler: middleware.Chain(setup.Front)(f.stack), Protocols: &protocols,
		ReadTimeout: setup.Timeout, WriteTimeout: setup.Timeout, IdleTimeout: time.Hour,
	}
	listener := &fieldListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	t.Cleanup(func() {
		assert.NoError(t, f.stack.Shutdown(context.Background()))
		assert.NoError(t, server.Close())
	})

	f.client = mcptest.NewClient(t, fieldRoot+"/mcp")
	transport := f.client.HTTP.Transport.(*http.Transport)
	transport.DialContext, transport.Protocols = listener.dial, &protocols
	return f
}

// fieldListener stands for a loopback socket, which would keep synctest's clock from moving.
type fieldListener struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

type loopbackConn struct{ net.Conn }

func (loopbackConn) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80} }

func (l *fieldListener) Addr() net.Addr { return loopbackConn{}.LocalAddr() }

func (l *fieldListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- loopbackConn{server}:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *fieldListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *fieldListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// work is the arguments of the one tool. It reports Steps steps with Text, and
// pauses before each and before its result. That is Text, or else its trace id.
type work struct {
	Text  string        `json:"text,omitempty"`
	Steps int           `json:"steps,omitempty"`
	Pause time.Duration `json:"pause,omitempty"`
	Fail  bool          `json:"fail,omitempty"`
}

func fieldServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "field"}, nil)
	tool := &mcp.Tool{Name: "work", InputSchema: json.RawMessage(`{"type":"object"}`)}
	server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var w work
		if err := json.Unmarshal(req.Params.Arguments, &w); err != nil {
			return nil, err
		}
		for step := 1; ; step++ {
			select {
			case <-time.After(w.Pause):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			if step > w.Steps {
				break
			}
			progress := &mcp.ProgressNotificationParams{ProgressToken: "p", Progress: float64(step), Message: w.Text}
			if err := req.Session.NotifyProgress(ctx, progress); err != nil {
				return nil, err
			}
		}
		if w.Fail {
			return nil, fmt.Errorf("failed: %s", w.Text)
		}
		text := cmp.Or(w.Text, trace.SpanContextFromContext(ctx).TraceID().String())
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	})
	return server
}

// caller is a client that has done what its revision asks before a first call.
type caller struct {
	*mcptest.Client
	f      *field
	stream *mcptest.Response // where responses come under HTTP+SSE
}

func (f *field) connect() caller { return f.connectAs(f.client, mcptest.Initialize(f.revision)) }

// connectAs sends initialize as it is given, under the revisions that have one.
func (f *field) connectAs(client *mcptest.Client, initialize string) caller {
	f.Helper()
	c := caller{Client: client, f: f}
	switch f.revision {
	case revStateless:
		return c.with("Mcp-Protocol-Version", revStateless, "Mcp-Method", "tools/call", "Mcp-Name", "work")
	case revGetFirst:
		c.stream = client.Get()
		c.Client = client.At(fieldRoot + c.stream.Event().Data)
	}
	opened := c.send(initialize)
	require.Contains(f, string(opened.Reply().Result), f.revision)
	if c.stream == nil {
		c = c.with("Mcp-Session-Id", opened.Header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", f.revision)
	}
	require.Equal(f, http.StatusAccepted, c.Post(mcptest.Notification("notifications/initialized", "{}")).StatusCode)
	return c
}

func (c caller) with(pairs ...string) caller {
	c.Client = c.With(pairs...)
	return c
}

// send posts a body, and returns the response in which the answer comes.
func (c caller) send(body string) *mcptest.Response {
	c.f.Helper()
	r := c.Post(body)
	if c.stream != nil && r.StatusCode == http.StatusAccepted {
		return c.stream
	}
	return r
}

// request returns the text of a call of the tool.
func (f *field) request(id string, w work) string {
	arguments, err := json.Marshal(w)
	require.NoError(f, err)
	var meta string
	if f.revision == revStateless {
		meta = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	}
	return mcptest.Request(id, "tools/call", `{"name":"work","arguments":`+string(arguments)+meta+`}`)
}

func (c caller) call(w work) *mcptest.Response {
	c.f.Helper()
	return c.send(c.f.request("7", w))
}

// works asserts that a call gets its result.
func (c caller) works(label string) {
	c.f.Helper()
	assert.Equal(c.f, "ok", c.f.textOf(c.call(work{Text: "ok"}).Reply()), label)
}

// listen returns the stream on which the caller hears of a changed list of tools.
func (c caller) listen() *mcptest.Response {
	switch c.f.revision {
	case revGetFirst:
		return c.stream
	case revStateless:
		stream := c.Stateless("1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
		require.Equal(c.f, "notifications/subscriptions/acknowledged", stream.Message().Method)
		return stream
	}
	return c.Get()
}

const toolsChanged = "notifications/tools/list_changed"

func (f *field) announce() { require.NoError(f, f.stack.Broadcast(f.Context(), toolsChanged, nil)) }

// textOf returns the text of a result, or the message of an error.
func (f *field) textOf(reply mcptest.Message) string {
	f.Helper()
	if reply.Error != nil {
		return reply.Error.Message
	}
	var result struct{ Content []struct{ Text string } }
	require.NoError(f, json.Unmarshal(reply.Result, &result))
	require.Len(f, result.Content, 1)
	return result.Content[0].Text
}

// expectSteps asserts that the next messages are those steps of progress.
func (f *field) expectSteps(r *mcptest.Response, first, last int) {
	f.Helper()
	for step := first; step <= last; step++ {
		var params struct{ Progress int }
		require.NoError(f, json.Unmarshal(r.Message().Params, &params))
		require.Equal(f, step, params.Progress)
	}
}

// expectRefusal asserts a status and a JSON-RPC error that names the cause.
func (f *field) expectRefusal(r *mcptest.Response, status int, cause, label string) mcptest.Message {
	f.Helper()
	require.Equal(f, status, r.StatusCode, label)
	reply := r.Reply()
	require.NotNil(f, reply.Error, label)
	assert.Contains(f, strings.ToLower(reply.Error.Message), strings.ToLower(cause), label)
	return reply
}
