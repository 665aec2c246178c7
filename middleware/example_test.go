package middleware_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
)

func Example() {
	greet := backend.HandlerFunc(func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
		return fmt.Appendf(nil, `{"protocolVersion":%q}`, req.Revision), nil
	})
	logMethods := middleware.Plugin{Name: "log", Wrap: func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			fmt.Println("handling", req.Method)
			return next.Handle(ctx, req)
		})
	}}
	stack, err := middleware.New(greet, middleware.Options{}, middleware.After(middleware.Headers, logMethods))
	if err != nil {
		panic(err)
	}
	defer func() { _ = stack.Shutdown(context.Background()) }()
	server := httptest.NewServer(stack)
	defer server.Close()

	resp, err := http.Post(server.URL, "application/json",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}`))
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	fmt.Println(string(body))
	// Output:
	// handling initialize
	// {"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-06-18"}}
}
