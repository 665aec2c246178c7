package sdkconn

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend/internal/adapter"
)

// maxIndexAge is how long a tool that was replaced or removed may still be judged by its old schema.
const maxIndexAge = time.Second

// toolIndex finds a server's tools by name, which the SDK can do only by listing them all. It never changes.
type toolIndex struct {
	listed time.Time
	byName map[string]*indexedTool
}

// indexedTool is one definition of a tool. Its schema is parsed at the first call.
type indexedTool struct {
	tool    *mcp.Tool
	parse   sync.Once
	headers map[string][]string
}

// ParamHeaders returns the path of each parameter of a tool that has an x-mcp-header, by header name.
// A name that the index lacks renews it, so that a new tool is checked from its first call.
func (s *Server) ParamHeaders(r *http.Request, name string) map[string][]string {
	index := s.tools.Load()
	if index == nil || index.byName[name] == nil || time.Since(index.listed) >= maxIndexAge {
		index = s.listTools(r, index)
		s.tools.Store(index)
	}
	t := index.byName[name]
	if t == nil {
		return nil
	}
	t.parse.Do(func() {
		schema, _ := json.Marshal(t.tool.InputSchema) // AddTool refuses a schema that cannot be marshalled.
		t.headers = adapter.ParamHeaders(schema)
	})
	return t.headers
}

// listTools returns a new index. It takes the tools that have not changed from old, which may be nil.
func (s *Server) listTools(r *http.Request, old *toolIndex) *toolIndex {
	var known map[string]*indexedTool
	if old != nil {
		known = old.byName
	}
	index := &toolIndex{listed: time.Now(), byName: make(map[string]*indexedTool, len(known))}
	req := &mcp.ListToolsRequest{
		Session: s.inspect().sdk, Params: &mcp.ListToolsParams{},
		Extra: &mcp.RequestExtra{TokenInfo: auth.TokenInfoFromContext(r.Context()), Header: r.Header},
	}
	for {
		result, _ := dispatch()(r.Context(), "tools/list", req)
		page, ok := result.(*mcp.ListToolsResult)
		if !ok {
			return index
		}
		for _, tool := range page.Tools {
			t := known[tool.Name]
			if t == nil || t.tool != tool {
				t = &indexedTool{tool: tool}
			}
			index.byName[tool.Name] = t
		}
		if req.Params.Cursor = page.NextCursor; page.NextCursor == "" {
			return index
		}
	}
}
