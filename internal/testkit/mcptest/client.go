// Package mcptest is a plain HTTP client for tests that must see the wire itself.
package mcptest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds every wait, so that a test fails and does not hang.
const Patience = 30 * time.Second

// Client sends requests to one URL, with the headers that it has gathered.
type Client struct {
	T      testing.TB
	URL    string
	Header http.Header
	HTTP   *http.Client
}

// NewClient returns a client whose connections close when the test ends.
func NewClient(t testing.TB, url string) *Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	return &Client{T: t, URL: url, HTTP: &http.Client{Transport: transport}, Header: http.Header{
		"Content-Type": {"application/json"},
		"Accept":       {"application/json, text/event-stream"},
	}}
}

// With returns a copy with headers set from name and value pairs. An empty value removes one.
func (c *Client) With(pairs ...string) *Client {
	other := *c
	other.Header = c.Header.Clone()
	for i := 0; i < len(pairs); i += 2 {
		if other.Header.Del(pairs[i]); pairs[i+1] != "" {
			other.Header.Set(pairs[i], pairs[i+1])
		}
	}
	return &other
}

// At returns a copy that sends to another URL, such as another replica's.
func (c *Client) At(url string) *Client {
	other := *c
	other.URL = url
	return &other
}

// SessionID returns the session that the client is in.
func (c *Client) SessionID() string { return c.Header.Get("Mcp-Session-Id") }

// Try sends a request and returns once the headers have come.
func (c *Client) Try(method, body string) (*Response, error) {
	ctx, cancel := context.WithCancel(context.Background())
	req, err := http.NewRequestWithContext(ctx, method, c.URL, strings.NewReader(body))
	if err != nil {
		cancel()
		return nil, err
	}
	req.Header, req.Host = c.Header.Clone(), c.Header.Get("Host")
	defer time.AfterFunc(Patience, cancel).Stop()
	resp, err := c.HTTP.Do(req)
	if err != nil {
		cancel()
		return nil, err
	}
	r := newResponse(c.T, resp, cancel)
	c.T.Cleanup(r.Cut)
	return r, nil
}

// Do is Try for a request that must get an answer.
func (c *Client) Do(method, body string) *Response {
	c.T.Helper()
	r, err := c.Try(method, body)
	require.NoError(c.T, err)
	return r
}

// Post sends a body as it is.
func (c *Client) Post(body string) *Response {
	c.T.Helper()
	return c.Do(http.MethodPost, body)
}

// Get opens the listening stream, or a GET-first session if the client has none.
func (c *Client) Get() *Response {
	c.T.Helper()
	return c.Do(http.MethodGet, "")
}

// Resume opens a stream after the given event.
func (c *Client) Resume(lastEventID string) *Response {
	c.T.Helper()
	return c.With("Last-Event-ID", lastEventID).Get()
}

// Request returns the text of a request. The id and params are raw JSON.
func Request(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

// Notification returns the text of a notification.
func Notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
}

// Initialize returns the text of an initialize request, with id 0.
func Initialize(revision string) string {
	return Request("0", "initialize", fmt.Sprintf(
		`{"protocolVersion":%q,"capabilities":{"elicitation":{},"roots":{}},"clientInfo":{"name":"mcptest","version":"1"}}`, revision))
}

// Session opens a Streamable HTTP session and returns a client that is in it.
func (c *Client) Session(revision string) *Client {
	c.T.Helper()
	r := c.Post(Initialize(revision))
	require.Nil(c.T, r.Reply().Error)
	require.NotEmpty(c.T, r.Header.Get("Mcp-Session-Id"))
	in := c.With("Mcp-Session-Id", r.Header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", revision)
	require.Equal(c.T, http.StatusAccepted, in.Post(Notification("notifications/initialized", "{}")).StatusCode)
	return in
}

// GetFirst opens an HTTP+SSE session, without initialize. It returns a client
// that is in it, and the stream, which has been read past the endpoint event.
func (c *Client) GetFirst() (*Client, *Response) {
	c.T.Helper()
	stream := c.Get()
	require.Equal(c.T, "endpoint", stream.Event().Type)
	return c.With("Mcp-Session-Id", stream.Header.Get("Mcp-Session-Id")), stream
}

// Stateless sends a request under revision 2026-07-28, with the _meta and the
// headers that it asks for. Params is a JSON object.
func (c *Client) Stateless(id, method, params string) *Response {
	c.T.Helper()
	var members map[string]json.RawMessage
	require.NoError(c.T, json.Unmarshal([]byte(params), &members))
	meta := map[string]json.RawMessage{
		"io.modelcontextprotocol/protocolVersion":    json.RawMessage(`"2026-07-28"`),
		"io.modelcontextprotocol/clientCapabilities": json.RawMessage(`{"elicitation":{}}`),
	}
	var name string
	for key, value := range members {
		switch key {
		case "_meta":
			require.NoError(c.T, json.Unmarshal(value, &meta))
		case "name", "uri":
			require.NoError(c.T, json.Unmarshal(value, &name))
		}
	}
	members["_meta"] = mustMarshal(c.T, meta)
	return c.With("Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", method, "Mcp-Name", name).
		Post(Request(id, method, string(mustMarshal(c.T, members))))
}

func mustMarshal(t testing.TB, members map[string]json.RawMessage) json.RawMessage {
	data, err := json.Marshal(members)
	require.NoError(t, err)
	return data
}
