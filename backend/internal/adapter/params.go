package adapter

import (
	"encoding/json"
	"slices"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// ParamHeaders returns the path of each property of a tool's input schema that has an
// x-mcp-header, by header name, as a backend.ParamDeclarer does.
func ParamHeaders(schema json.RawMessage) map[string][]string {
	headers := map[string][]string{}
	collectHeaders(headers, schema, nil)
	return headers
}

// collectHeaders descends only through "properties", as the specification says.
func collectHeaders(headers map[string][]string, schema []byte, path []string) {
	for name, property := range jsonrpc.Members(jsonrpc.Member(schema, "properties")) {
		path := append(slices.Clip(path), string(name))
		if header := jsonrpc.StringMember(property, "x-mcp-header"); header != "" {
			headers[header] = path
		}
		collectHeaders(headers, property, path)
	}
}
