package mcpgo_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpsse/mcpsse/backend/mcpgo"
	"github.com/mcpsse/mcpsse/middleware"
)

func Example() {
	s := server.NewMCPServer("greeter", "1.0.0")
	s.AddTool(mcp.NewTool("greet", mcp.WithString("name")), func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("Hello, " + req.GetString("name", "you")), nil
	})

	stack, err := middleware.New(mcpgo.New(s), middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}
	endpoint := httptest.NewServer(stack)
	defer endpoint.Close()
	defer stack.Shutdown(context.Background()) //nolint:errcheck // no call is running by then

	fmt.Println(greet(endpoint.URL, "Ada"))
	// Output: Hello, Ada <nil>
}

func greet(url, name string) (string, error) {
	c, err := client.NewStreamableHttpClient(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = c.Close() }()
	ctx := context.Background()
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{}); err != nil {
		return "", err
	}
	result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "greet", Arguments: map[string]string{"name": name}}})
	if err != nil {
		return "", err
	}
	return mcp.GetTextFromContent(result.Content[0]), nil
}
