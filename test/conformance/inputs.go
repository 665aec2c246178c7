package main

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// addInputTools adds the tools that ask in the way of revision 2026-07-28: they
// return their questions, and are called again with the answers.
func addInputTools(server *mcp.Server) {
	const prefix = "test_input_required_result_"
	name, confirm := askUser("name", "string"), mcp.InputRequestMap{"confirm": askUser("ok", "boolean")}

	addTool(server, "test_streaming_elicitation", "Asks the user.", askOnce(confirm))
	addTool(server, prefix+"elicitation", "Asks the user.", askOnce(mcp.InputRequestMap{"user_name": name}))
	addTool(server, prefix+"sampling", "Asks the model.", askOnce(mcp.InputRequestMap{"capital_question": askModel("Name the capital of France.")}))
	addTool(server, prefix+"list_roots", "Asks for the roots.", askOnce(mcp.InputRequestMap{"client_roots": askRoots()}))

	addTool(server, prefix+"request_state", "Asks the user, with a request state.", askInRounds(confirm))
	addTool(server, prefix+"tampered_state", "Refuses a request state that has been altered.", askInRounds(confirm))
	addTool(server, prefix+"multiple_inputs", "Asks three things at once.",
		askInRounds(mcp.InputRequestMap{"user_name": name, "greeting": askModel("Say hello."), "client_roots": askRoots()}))
	addTool(server, prefix+"multi_round", "Asks two things, one after the other.",
		askInRounds(mcp.InputRequestMap{"step1": name}, mcp.InputRequestMap{"step2": askUser("color", "string")}))

	addTool(server, prefix+"capabilities", "Asks only what the client can answer.", askWhatIsDeclared)
	addTool(server, "test_missing_capability", "Refuses a client that cannot sample.", requireSampling)
}

// askOnce repeats its questions until a call answers them all.
func askOnce(questions mcp.InputRequestMap) mcp.ToolHandler {
	return func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if answers, ok := answersTo(questions, req.Params.InputResponses); ok {
			return textResult("Answered: %s", answers), nil
		}
		return &mcp.CallToolResult{InputRequests: questions}, nil
	}
}

// askInRounds leaves it to the request state to say which round a call answers.
func askInRounds(rounds ...mcp.InputRequestMap) mcp.ToolHandler {
	return func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		tool, state := req.Params.Name, req.Params.RequestState
		ask := func(round int) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{InputRequests: rounds[round], RequestState: stateFor(tool, round)}, nil
		}
		if state == "" {
			return ask(0)
		}
		round, err := roundOf(tool, state, len(rounds))
		if err != nil {
			return nil, err
		}
		answers, ok := answersTo(rounds[round], req.Params.InputResponses)
		switch {
		case !ok:
			return ask(round)
		case round+1 < len(rounds):
			return ask(round + 1)
		}
		return textResult("state-ok, and last answered: %s", answers), nil
	}
}

//nolint:staticcheck // sampling is deprecated, and still part of every revision
func askWhatIsDeclared(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	questions, declared := mcp.InputRequestMap{}, req.ClientCapabilities()
	if declared != nil && declared.Elicitation != nil {
		questions["user_name"] = askUser("name", "string")
	}
	if declared != nil && declared.Sampling != nil {
		questions["greeting"] = askModel("Say hello.")
	}
	return askOnce(questions)(ctx, req)
}

//nolint:staticcheck // sampling is deprecated, and still part of every revision
func requireSampling(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if declared := req.ClientCapabilities(); declared != nil && declared.Sampling != nil {
		return textResult("The client can sample."), nil
	}
	return nil, &jsonrpc.Error{
		Code:    mcp.CodeMissingRequiredClientCapabilities,
		Message: "this tool needs the sampling capability",
		Data:    json.RawMessage(`{"requiredCapabilities":{"sampling":{}}}`),
	}
}
