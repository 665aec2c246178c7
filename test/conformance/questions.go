//nolint:staticcheck // sampling and roots are deprecated, and still part of every revision
package main

import (
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// askUser makes a form of one field, of a JSON type.
func askUser(field, kind string) *mcp.ElicitParams {
	schema := fmt.Sprintf(`{"type":"object","properties":{%q:{"type":%q}},"required":[%[1]q]}`, field, kind)
	return &mcp.ElicitParams{Message: "Enter a value for " + field + ".", RequestedSchema: json.RawMessage(schema)}
}

func askModel(prompt string) *mcp.CreateMessageParams {
	return &mcp.CreateMessageParams{MaxTokens: 100, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: prompt}}}}
}

func askRoots() *mcp.ListRootsParams { return &mcp.ListRootsParams{} }

// answersTo returns the answers to the questions as JSON, and whether each has one
// of its own kind. Answers that nobody asked for are left out.
func answersTo(questions mcp.InputRequestMap, given mcp.InputResponseMap) (string, bool) {
	answers := mcp.InputResponseMap{}
	for key, question := range questions {
		if !fits(question, given[key]) {
			return "", false
		}
		answers[key] = given[key]
	}
	text, err := json.Marshal(answers)
	return string(text), err == nil
}

func fits(question mcp.InputRequest, answer mcp.InputResponse) (ok bool) {
	switch question.(type) {
	case *mcp.ElicitParams:
		_, ok = answer.(*mcp.ElicitResult)
	case *mcp.CreateMessageParams:
		_, ok = answer.(*mcp.CreateMessageWithToolsResult)
	case *mcp.ListRootsParams:
		_, ok = answer.(*mcp.ListRootsResult)
	}
	return ok
}
