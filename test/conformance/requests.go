package main

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// addRequestTools adds the tools that send the client a request and wait for its
// answer, as the revisions with sessions allow.
func addRequestTools(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: "test_sampling", Description: "Puts a prompt to the client's model."}, sample)
	mcp.AddTool(server, &mcp.Tool{Name: "test_elicitation", Description: "Asks the user for account details."}, elicitAccount)
	addForm := func(name, description, schema string) {
		addTool(server, name, description, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return elicit(ctx, req, "Fill in the form.", schema)
		})
	}
	addForm("test_elicitation_sep1034_defaults", "Shows a form with a default of each type.", defaultsForm)
	addForm("test_elicitation_sep1330_enums", "Shows a form with a choice of each kind.", choicesForm)
}

type sampleArgs struct {
	Prompt string `json:"prompt"`
}

//nolint:staticcheck // sampling is deprecated, and still part of every revision
func sample(ctx context.Context, req *mcp.CallToolRequest, args sampleArgs) (*mcp.CallToolResult, any, error) {
	answer, err := req.Session.CreateMessage(ctx, askModel(args.Prompt))
	if err != nil {
		return nil, nil, err
	}
	return &mcp.CallToolResult{Content: []mcp.Content{answer.Content}}, nil, nil
}

type accountArgs struct {
	Message string `json:"message"`
}

func elicitAccount(ctx context.Context, req *mcp.CallToolRequest, args accountArgs) (*mcp.CallToolResult, any, error) {
	result, err := elicit(ctx, req, args.Message, accountForm)
	return result, nil, err
}

func elicit(ctx context.Context, req *mcp.CallToolRequest, message, schema string) (*mcp.CallToolResult, error) {
	answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: message, RequestedSchema: json.RawMessage(schema)})
	if err != nil {
		return nil, err
	}
	return textResult("The user chose to %s: %v", answer.Action, answer.Content), nil
}

// The forms must fit the answers that the suite gives, which the SDK validates.
const (
	accountForm = `{"type": "object", "required": ["username", "email"], "properties": {
		"username": {"type": "string"},
		"email": {"type": "string"}
	}}`

	defaultsForm = `{"type": "object", "properties": {
		"name": {"type": "string", "default": "John Doe"},
		"age": {"type": "integer", "default": 30},
		"score": {"type": "number", "default": 95.5},
		"status": {"type": "string", "default": "active", "enum": ["active", "inactive", "pending"]},
		"verified": {"type": "boolean", "default": true}
	}}`

	choicesForm = `{"type": "object", "properties": {
		"untitledSingle": {"type": "string", "enum": ["option1", "option2"]},
		"untitledMulti": {"type": "array", "items": {"type": "string", "enum": ["option1", "option2"]}},
		"titledSingle": {"type": "string", "oneOf": [{"const": "value1", "title": "Tea"}, {"const": "value2", "title": "Coffee"}]},
		"titledMulti": {"type": "array", "items": {"anyOf": [{"const": "value1", "title": "Milk"}, {"const": "value2", "title": "Sugar"}]}},
		"legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["Cup", "Mug"]}
	}}`
)
