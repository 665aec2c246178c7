//nolint:staticcheck // sampling and roots are deprecated, and still part of every revision
package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// addRequestTools adds the tools that send the client a request and wait for its answer.
func (f mcpgoFixture) addRequestTools() {
	f.addTool("test_sampling", "Puts a prompt to the client's model.", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		answer, err := f.RequestSampling(ctx, mcp.CreateMessageRequest{CreateMessageParams: *f.askModel(req.GetString("prompt", "")).Sampling})
		if err != nil {
			return nil, err
		}
		return mcp.NewToolResultText(mcp.GetTextFromContent(answer.Content)), nil
	})
	for name, form := range map[string]string{
		"test_elicitation": accountForm, "test_elicitation_sep1034_defaults": defaultsForm, "test_elicitation_sep1330_enums": choicesForm,
	} {
		f.addTool(name, "Shows a form.", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			params := mcp.ElicitationParams{Message: req.GetString("message", "Fill in the form."), RequestedSchema: json.RawMessage(form)}
			answer, err := f.RequestElicitation(ctx, mcp.ElicitationRequest{Params: params})
			if err != nil {
				return nil, err
			}
			return mcp.NewToolResultText(fmt.Sprintf("The user chose to %s: %v", answer.Action, answer.Content)), nil
		})
	}
}

// addInputTools adds the tools that return their questions, and are called again with the answers.
func (f mcpgoFixture) addInputTools() {
	const prefix = "test_input_required_result_"
	name, hello, roots := f.askUser("name", "string"), f.askModel("Say hello."), mcp.NewRootsInputRequest()
	confirm := mcp.InputRequests{"confirm": f.askUser("ok", "boolean")}
	for tool, rounds := range map[string][]mcp.InputRequests{
		"test_streaming_elicitation": {confirm},
		prefix + "elicitation":       {{"user_name": name}},
		prefix + "sampling":          {{"capital_question": f.askModel("Name the capital of France.")}},
		prefix + "list_roots":        {{"client_roots": roots}},
		prefix + "request_state":     {confirm},
		prefix + "tampered_state":    {confirm},
		prefix + "multiple_inputs":   {{"user_name": name, "greeting": hello, "client_roots": roots}},
		prefix + "multi_round":       {{"step1": name}, {"step2": f.askUser("color", "string")}},
	} {
		f.addTool(tool, "Asks for input.", func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return f.askInRounds(req, rounds...)
		})
	}
	f.addTool(prefix+"capabilities", "Asks only what the client can answer.", func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		questions := mcp.InputRequests{}
		if f.declared(ctx).Elicitation != nil {
			questions["user_name"] = name
		}
		if f.declared(ctx).Sampling != nil {
			questions["greeting"] = hello
		}
		return f.askInRounds(req, questions)
	})
	f.addTool("test_missing_capability", "Refuses a client that cannot sample.", func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if f.declared(ctx).Sampling != nil {
			return mcp.NewToolResultText("The client can sample."), nil
		}
		return nil, server.NewHandlerError(mcpgoError{
			Code: mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, Message: "this tool needs the sampling capability",
			Data: json.RawMessage(`{"requiredCapabilities":{"sampling":{}}}`),
		})
	})
}

// askInRounds leaves it to the request state to say which round a call answers. Without one it is the first.
func (f mcpgoFixture) askInRounds(req mcp.CallToolRequest, rounds ...mcp.InputRequests) (*mcp.CallToolResult, error) {
	round := 0
	if state := req.Params.RequestState; state != "" {
		var err error
		if round, err = roundOf(req.Params.Name, state, len(rounds)); err != nil {
			return nil, server.NewHandlerError(mcpgoError{Code: mcp.INVALID_PARAMS, Message: err.Error()})
		}
	}
	if f.answersAll(rounds[round], req.Params.InputResponses) {
		if round++; round == len(rounds) {
			answers, err := json.Marshal(req.Params.InputResponses)
			return mcp.NewToolResultText("state-ok, and last answered: " + string(answers)), err
		}
	}
	result := server.NewInputRequestBuilder(stateFor(req.Params.Name, round)).ToolResult()
	result.InputRequests = rounds[round]
	return result, nil
}

// answersAll reports whether each question has an answer of its own kind.
func (mcpgoFixture) answersAll(questions mcp.InputRequests, given mcp.InputResponses) bool {
	for key, question := range questions {
		var answered bool
		switch question.Method {
		case mcp.MethodElicitationCreate:
			answer := server.ElicitationResponse(given, key)
			answered = answer != nil && answer.Action != ""
		case mcp.MethodSamplingCreateMessage:
			answered = server.SamplingResponse(given, key) != nil
		default:
			answered = server.RootsResponse(given, key) != nil
		}
		if !answered {
			return false
		}
	}
	return true
}

func (f mcpgoFixture) askForContext(_ context.Context, req mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	if answer := server.ElicitationResponse(req.Params.InputResponses, "user_context"); answer != nil {
		return f.prompt(mcp.NewTextContent(fmt.Sprint("Bear this in mind: ", answer.Content))), nil
	}
	return server.NewInputRequestBuilder("").Elicit("user_context", *f.askUser("context", "string").Elicitation).PromptResult(), nil
}

func (mcpgoFixture) askUser(field, kind string) mcp.InputRequest {
	form := askUser(field, kind)
	return mcp.NewElicitationInputRequest(mcp.ElicitationParams{Message: form.Message, RequestedSchema: form.RequestedSchema})
}

func (mcpgoFixture) askModel(prompt string) mcp.InputRequest {
	message := mcp.SamplingMessage{Role: mcp.RoleUser, Content: mcp.NewTextContent(prompt)}
	return mcp.NewSamplingInputRequest(mcp.CreateMessageParams{MaxTokens: 100, Messages: []mcp.SamplingMessage{message}})
}

func (mcpgoFixture) declared(ctx context.Context) mcp.ClientCapabilities {
	return server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo).GetClientCapabilities()
}

// mcpgoError is an error whose code reaches the client.
type mcpgoError mcp.JSONRPCErrorDetails

func (e mcpgoError) Error() string { return e.Message }

func (e mcpgoError) JSONRPCError() mcp.JSONRPCError {
	return mcp.JSONRPCError{Error: mcp.JSONRPCErrorDetails(e)}
}
