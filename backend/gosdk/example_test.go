package gosdk_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
)

func Example() {
	type person struct {
		Name string `json:"name"`
	}
	type greeting struct {
		Text string `json:"text"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "greeter", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(_ context.Context, _ *mcp.CallToolRequest, in person) (*mcp.CallToolResult, greeting, error) {
		return nil, greeting{"Hello, " + in.Name}, nil
	})

	// The stack takes the place of mcp.NewStreamableHTTPHandler and mcp.NewSSEHandler.
	stack, err := middleware.New(gosdk.New(server), middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}
	web := httptest.NewServer(stack)

	ctx := context.Background()
	client := mcp.NewClient(&mcp.Implementation{Name: "visitor", Version: "1"}, nil)
	for _, transport := range []mcp.Transport{
		&mcp.StreamableClientTransport{Endpoint: web.URL},
		&mcp.SSEClientTransport{Endpoint: web.URL},
	} {
		session, err := client.Connect(ctx, transport, nil)
		if err != nil {
			log.Fatal(err)
		}
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "greet", Arguments: person{"Ada"}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Content[0].(*mcp.TextContent).Text)
		_ = session.Close()
	}

	if err := stack.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	web.Close()
	// Output:
	// {"text":"Hello, Ada"}
	// {"text":"Hello, Ada"}
}
