package sdkconn

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend/internal/adapter"
)

// inspection is a connection that was opened and closed at once, to learn what the
// SDK does not export: a server's revisions and its tools. The closed session can
// still list the tools, and does not show in [mcp.Server.Sessions].
type inspection struct {
	*Conn
	revisions []string
}

// SupportsProtocolVersion records each revision that the SDK asks about, which
// are those that the server speaks.
func (i *inspection) SupportsProtocolVersion(name string) bool {
	i.revisions = append(i.revisions, name)
	return true
}

func (s *Server) inspect() *inspection {
	s.inspectOnce.Do(func() {
		i := &s.inspection
		i.Conn = newConn(nil)
		// The server's SetCacheable sees this session, and may expect a client in it.
		client := &mcp.InitializeParams{ClientInfo: &mcp.Implementation{Name: "mcpsse"}, Capabilities: &mcp.ClientCapabilities{}}
		options := &mcp.ServerSessionOptions{State: &mcp.ServerSessionState{InitializeParams: client}}
		i.sdk, _ = s.sdk.Connect(context.Background(), i, options) // It fails only if the transport does.
		_ = i.sdk.Close()
	})
	return &s.inspection
}

// Revisions returns the protocol revisions that the server speaks.
func (s *Server) Revisions() []string { return s.inspect().revisions }

// toolParams are the x-mcp-header parameters of one definition of a tool.
type toolParams struct {
	tool    *mcp.Tool
	headers map[string][]string
}

// ParamHeaders returns the path of each parameter of a tool that has an x-mcp-header, by header
// name. It looks the tool up every time, because tools can be added and removed at any moment, but
// parses each schema only once.
func (s *Server) ParamHeaders(r *http.Request, name string) map[string][]string {
	tool := s.findTool(r, name)
	if tool == nil {
		s.params.Delete(name)
		return nil
	}
	if known, ok := s.params.Load(name); ok && known.(*toolParams).tool == tool {
		return known.(*toolParams).headers
	}
	schema, _ := json.Marshal(tool.InputSchema) // AddTool refuses a schema that cannot be marshalled.
	params := &toolParams{tool: tool, headers: adapter.ParamHeaders(schema)}
	s.params.Store(name, params)
	return params.headers
}

func (s *Server) findTool(r *http.Request, name string) *mcp.Tool {
	ctx := r.Context()
	parts := &struct { // One struct makes this one allocation.
		req    mcp.ListToolsRequest
		params mcp.ListToolsParams
		extra  mcp.RequestExtra
	}{extra: mcp.RequestExtra{TokenInfo: auth.TokenInfoFromContext(ctx), Header: r.Header}}
	req := &parts.req
	req.Session, req.Params, req.Extra = s.inspect().sdk, &parts.params, &parts.extra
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
