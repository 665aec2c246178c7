package main

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// addRoundTripTools adds tools that block on their questions, as one written for sessions does.
// They are not the suite's: real clients call them under revision 2026-07-28.
func addRoundTripTools(server *mcp.Server) {
	addTool(server, "ask_in_a_row", "Asks two questions in turn, with progress around them.", askInARow)
	addTool(server, "ask_in_parallel", "Asks two questions at once, with progress around them.", askInParallel)
}

func askInARow(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	before := reportStep(ctx, req, 1)
	first, firstErr := askName(ctx, req, "first")
	between := reportStep(ctx, req, 2)
	second, secondErr := askName(ctx, req, "second")
	return textResult("%v, %v", first, second), errors.Join(before, firstErr, between, secondErr, reportStep(ctx, req, 3))
}

func askInParallel(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	before := reportStep(ctx, req, 1)
	var first string
	var firstErr error
	var asking sync.WaitGroup
	asking.Go(func() { first, firstErr = askName(ctx, req, "first") })
	second, secondErr := askName(ctx, req, "second")
	asking.Wait()
	return textResult("%v, %v", first, second), errors.Join(before, firstErr, secondErr, reportStep(ctx, req, 2))
}

func askName(ctx context.Context, req *mcp.CallToolRequest, message string) (string, error) {
	answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: message, RequestedSchema: json.RawMessage(optionalForm)})
	if err != nil {
		return "", err
	}
	name, _ := answer.Content["name"].(string) // it is optional
	return name, nil
}

func reportStep(ctx context.Context, req *mcp.CallToolRequest, step float64) error {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil
	}
	return req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: step})
}
