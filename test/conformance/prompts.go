package main

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func addPrompts(server *mcp.Server) {
	addPrompt(server, "test_simple_prompt", "Has only text.", nil, func([]string) mcp.Content {
		return &mcp.TextContent{Text: "Say something."}
	})
	addPrompt(server, "test_prompt_with_arguments", "Quotes its arguments.", []string{"arg1", "arg2"}, func(values []string) mcp.Content {
		return &mcp.TextContent{Text: fmt.Sprintf("Compare %s with %s.", values[0], values[1])}
	})
	addPrompt(server, "test_prompt_with_embedded_resource", "Embeds a resource.", []string{"resourceUri"}, func(values []string) mcp.Content {
		return embedded(values[0])
	})
	addPrompt(server, "test_prompt_with_image", "Shows an image.", nil, func([]string) mcp.Content { return pixel() })
	server.AddPrompt(&mcp.Prompt{Name: "test_input_required_result_prompt", Description: "Asks the user first."}, askForContext)
}

// addPrompt adds a prompt of one message, made from the values of its required arguments.
func addPrompt(server *mcp.Server, name, description string, arguments []string, content func(values []string) mcp.Content) {
	prompt := &mcp.Prompt{Name: name, Description: description}
	for _, argument := range arguments {
		prompt.Arguments = append(prompt.Arguments, &mcp.PromptArgument{Name: argument, Required: true})
	}
	server.AddPrompt(prompt, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		var values []string
		for _, argument := range arguments {
			value, ok := req.Params.Arguments[argument]
			if !ok {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("the argument %q is required", argument)}
			}
			values = append(values, value)
		}
		return promptResult(content(values)), nil
	})
}

func askForContext(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	questions := mcp.InputRequestMap{"user_context": askUser("context", "string")}
	if answers, ok := answersTo(questions, req.Params.InputResponses); ok {
		return promptResult(&mcp.TextContent{Text: "Bear this in mind: " + answers}), nil
	}
	return &mcp.GetPromptResult{InputRequests: questions}, nil
}

func promptResult(content mcp.Content) *mcp.GetPromptResult {
	return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: content}}}
}

// complete suggests what has been typed, since any text will do for these arguments.
func complete(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
	return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{req.Params.Argument.Value}, Total: 1}}, nil
}
