package gosdk

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// probe is a connection that was opened and closed at once, to learn what a
// server does not export. Its closed session still leads to the server's tools,
// and no longer shows in Server.Sessions.
type probe struct {
	*link
	revisions []string
}

// SupportsProtocolVersion is asked about each revision that the server speaks.
func (p *probe) SupportsProtocolVersion(name string) bool {
	p.revisions = append(p.revisions, name)
	return true
}

func (h *host) probe() *probe {
	h.probing.Do(func() {
		p := &h.probed
		p.link = newLink(nil)
		// The server's SetCacheable sees this session, and may expect a client in it.
		client := &mcp.InitializeParams{ClientInfo: &mcp.Implementation{Name: "mcpsse"}, Capabilities: &mcp.ClientCapabilities{}}
		options := &mcp.ServerSessionOptions{State: &mcp.ServerSessionState{InitializeParams: client}}
		p.sdk, _ = h.server.Connect(context.Background(), p, options) // fails only if the transport does
		_ = p.sdk.Close()
	})
	return &h.probed
}

// toolParams are the x-mcp-header parameters of one definition of a tool.
type toolParams struct {
	tool    *mcp.Tool
	headers map[string][]string
}

// paramHeaders looks the tool up each time, since tools come and go without
// notice, but reads a schema only once.
func (h *host) paramHeaders(r *http.Request, name string) map[string][]string {
	tool := h.findTool(r, name)
	if tool == nil {
		h.params.Delete(name)
		return nil
	}
	if known, ok := h.params.Load(name); ok && known.(*toolParams).tool == tool {
		return known.(*toolParams).headers
	}
	params := &toolParams{tool: tool, headers: map[string][]string{}}
	if schema, err := json.Marshal(tool.InputSchema); err == nil { // AddTool has refused any other
		params.collect(schema, nil)
	}
	h.params.Store(name, params)
	return params.headers
}

func (h *host) findTool(r *http.Request, name string) *mcp.Tool {
	ctx := r.Context()
	parts := &struct { // in one allocation
		req    mcp.ListToolsRequest
		params mcp.ListToolsParams
		extra  mcp.RequestExtra
	}{extra: mcp.RequestExtra{TokenInfo: auth.TokenInfoFromContext(ctx), Header: r.Header}}
	req := &parts.req
	req.Session, req.Params, req.Extra = h.probe().sdk, &parts.params, &parts.extra
	for {
		result, _ := dispatch()(ctx, "tools/list", req)
		page, ok := result.(*mcp.ListToolsResult)
		if !ok {
			return nil
		}
		if i := slices.IndexFunc(page.Tools, func(t *mcp.Tool) bool { return t.Name == name }); i >= 0 {
			return page.Tools[i]
		}
		if req.Params.Cursor = page.NextCursor; page.NextCursor == "" {
			return nil
		}
	}
}

// collect follows "properties" alone, as the specification says.
func (p *toolParams) collect(schema []byte, path []string) {
	for name, property := range jsonrpc.Members(jsonrpc.Member(schema, "properties")) {
		path := append(slices.Clip(path), string(name))
		if header := jsonrpc.StringMember(property, "x-mcp-header"); header != "" {
			p.headers[header] = path
		}
		p.collect(property, path)
	}
}
