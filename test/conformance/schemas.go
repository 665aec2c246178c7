package main

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// addSchemaTools adds the tools that are there for their input schemas.
func addSchemaTools(server *mcp.Server) {
	add := func(name, description, schema string) {
		tool := &mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(schema)}
		server.AddTool(tool, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return textResult("Called with %s", req.Params.Arguments), nil
		})
	}
	add("json_schema_2020_12_tool", "Returns its arguments, whose schema uses the keywords of JSON Schema 2020-12.", parcelSchema)
	add("test_param_header", "Returns its argument, which must also come in a header.", mirroredSchema)
}

// The suite looks for each of these keywords, and for a definition named "address".
const parcelSchema = `{
	"$schema": "https://json-schema.org/draft/2020-12/schema",
	"$defs": {
		"address": {"$anchor": "addressDef", "type": "object", "properties": {"postcode": {"type": "string"}}}
	},
	"type": "object",
	"properties": {
		"address": {"$ref": "#/$defs/address"},
		"locker": {"type": "integer"},
		"insured": {"type": "boolean"},
		"value": {"type": "number"}
	},
	"additionalProperties": false,
	"allOf": [{"anyOf": [{"required": ["address"]}, {"required": ["locker"]}]}],
	"if": {"properties": {"insured": {"const": true}}, "required": ["insured"]},
	"then": {"required": ["value"]},
	"else": {"not": {"required": ["value"]}}
}`

const mirroredSchema = `{
	"type": "object",
	"properties": {"shard": {"type": "string", "x-mcp-header": "Shard"}},
	"required": ["shard"]
}`
