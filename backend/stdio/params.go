package stdio

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/mcpsse/mcpsse/backend/internal/adapter"
	"github.com/mcpsse/mcpsse/backend/stdio/internal/child"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

const (
	methodListTools = "tools/list"
	// toolsMaxAge is how long a child's list of tools is trusted.
	toolsMaxAge = time.Minute
)

// toolParams caches the x-mcp-header parameters of one child's tools.
type toolParams struct{ latest atomic.Pointer[toolList] }

type toolList struct {
	at      time.Time
	headers map[string]map[string][]string // by tool
}

func (p *toolParams) forget() { p.latest.Store(nil) }

// headers asks the child for its tools unless a recent list has this one. If the child gives
// no list, there is nothing that its clients could have mirrored in headers.
func (p *toolParams) headers(ctx context.Context, c *child.Child, tool string, timeout time.Duration) map[string][]string {
	known := p.latest.Load()
	if known != nil && known.headers[tool] != nil && time.Since(known.at) < toolsMaxAge {
		return known.headers[tool]
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if list, err := listTools(ctx, c); err == nil {
		p.latest.Store(list)
		known = list
	}
	if known == nil {
		return nil
	}
	return known.headers[tool]
}

func listTools(ctx context.Context, c *child.Child) (*toolList, error) {
	list := &toolList{at: time.Now(), headers: map[string]map[string][]string{}}
	for req := ownRequest(methodListTools); ; {
		page, err := c.Call(ctx, req)
		if err != nil {
			return nil, err
		}
		var tools []json.RawMessage
		if err := json.Unmarshal(jsonrpc.Member(page, "tools"), &tools); err != nil {
			return nil, err
		}
		for _, tool := range tools {
			list.headers[jsonrpc.StringMember(tool, "name")] = adapter.ParamHeaders(jsonrpc.Member(tool, "inputSchema"))
		}
		cursor := jsonrpc.StringMember(page, "nextCursor")
		if cursor == "" {
			return list, nil
		}
		req.Params = jsonrpc.WithMember(req.Params, "cursor", jsonrpc.AppendString(nil, cursor))
	}
}
