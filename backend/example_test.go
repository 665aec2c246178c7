package backend_test

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mcpsse/mcpsse/backend"
)

// A backend needs no SDK. This one has a single tool, and is served by passing
// it to middleware.New or ssehandler.New; a test can call it directly.
func Example() {
	clock := backend.HandlerFunc(func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
		switch {
		case req.ID == nil, req.Method == "ping":
			return nil, nil
		case req.Method == "initialize":
			return fmt.Appendf(nil, `{"protocolVersion":%q,"capabilities":{"tools":{}},`+
				`"serverInfo":{"name":"clock","version":"1"}}`, req.Revision), nil
		case req.Method == "tools/list":
			return json.RawMessage(`{"tools":[{"name":"time","inputSchema":{"type":"object"}}]}`), nil
		case req.Method == "tools/call" && req.Name == "time":
			return json.RawMessage(`{"content":[{"type":"text","text":"noon"}]}`), nil
		case req.Method == "tools/call":
			return nil, &backend.Error{Code: backend.CodeInvalidParams, Message: "no such tool"}
		}
		return nil, &backend.Error{Code: backend.CodeMethodNotFound, Message: "no such method"}
	})

	for _, tool := range []string{"time", "date"} {
		result, err := clock.Handle(context.Background(), &backend.Request{ID: json.RawMessage("1"), Method: "tools/call", Name: tool})
		if err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Println(string(result))
	}
	// Output:
	// {"content":[{"type":"text","text":"noon"}]}
	// no such tool (JSON-RPC error -32602)
}
