package mcpgo

import (
	"context"
	"maps"
	"net/http"
	"strconv"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// requestHeader is the Header of the SDK's requests.
//
// Under 2026-07-28 the SDK compares the headers with the message, if there is an Mcp-Protocol-Version.
// The stack has done that already, and a wrapper may have rewritten the message since. So that
// header is hidden until the SDK is past its check.
type requestHeader struct {
	values http.Header
	hidden []string
}

func headerFor(sdk *server.MCPServer, req *backend.Request) requestHeader {
	if req.HTTP == nil {
		return requestHeader{}
	}
	if req.Session != nil || req.ID == nil || callsTaskTool(sdk, req) {
		return requestHeader{values: req.HTTP.Header}
	}
	values := maps.Clone(req.HTTP.Header)
	delete(values, protocol.HeaderRevision)
	return requestHeader{values: values, hidden: req.HTTP.Header[protocol.HeaderRevision]}
}

// callsTaskTool reports whether the client may be calling a tool from AddTaskTool. The SDK does not
// show the schema of such a tool, so only the SDK can check its Mcp-Param-* headers.
func callsTaskTool(sdk *server.MCPServer, req *backend.Request) bool {
	if req.Method != protocol.MethodCallTool || jsonrpc.Member(req.Params, "task") == nil || sdk.GetTool(req.Name) != nil {
		return false
	}
	named, _ := mcp.DecodeHeaderValue(req.HTTP.Header.Get(protocol.HeaderName))
	return named == req.Name
}

func (h *requestHeader) addTo(ctx context.Context) context.Context {
	return context.WithValue(ctx, headerKey(), h.values)
}

func (h *requestHeader) reveal() {
	if h.hidden != nil {
		h.values[protocol.HeaderRevision], h.hidden = h.hidden, nil
	}
}

// headerKey returns the context key of a request's headers. The SDK exports no way to set them,
// so this pings a blank server, and notes under which key it has found the headers of that ping.
var headerKey = sync.OnceValue(func() (key any) {
	probe, hooks := &keyProbe{Context: context.Background(), keys: map[string]any{}}, &server.Hooks{}
	hooks.AddBeforePing(func(_ context.Context, _ any, ping *mcp.PingRequest) { key = probe.keys[ping.Header.Get("Key")] })
	server.NewMCPServer("", "", server.WithHooks(hooks)).HandleMessage(probe, encodeMessage(newID(), protocol.MethodPing, nil))
	return key
})

// keyProbe is a context that has headers under every key. They say which key that was.
type keyProbe struct {
	context.Context
	keys map[string]any
}

func (p *keyProbe) Value(key any) any {
	name := strconv.Itoa(len(p.keys))
	p.keys[name] = key
	return http.Header{"Key": {name}}
}
