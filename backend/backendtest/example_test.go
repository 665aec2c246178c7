package backendtest_test

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/backendtest"
)

// announce is a plugin's Wrap. It tells the client of each tool that is called.
func announce(next backend.Handler) backend.Handler {
	return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		if req.Method == "tools/call" {
			params, _ := json.Marshal(map[string]string{"level": "info", "data": "calling " + req.Name}) // strings cannot fail
			if err := req.Notify(ctx, "notifications/message", params); err != nil {
				return nil, err
			}
		}
		return next.Handle(ctx, req)
	})
}

// A wrapper is tested with a fake client, and no server.
func Example() {
	next := backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) {
		return json.RawMessage(`{"content":[]}`), nil
	})
	client := &backendtest.Client{}
	result, err := announce(next).Handle(context.Background(), backendtest.NewRequest(client, nil, "tools/call", `{"name":"search"}`))
	for _, message := range client.Sent() {
		fmt.Println(message.Method, string(message.Params))
	}
	fmt.Println(string(result), err)
	// Output:
	// notifications/message {"data":"calling search","level":"info"}
	// {"content":[]} <nil>
}
