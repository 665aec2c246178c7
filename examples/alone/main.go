// Command alone puts origin, headers and tracing before the HTTP handlers of
// go-sdk and mcp-go, which keep their own sessions and streams.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/headers"
	"github.com/mcpsse/mcpsse/origin"
	"github.com/mcpsse/mcpsse/tracing"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8083", "the `address` to listen on")
	flag.Parse()

	// With no TracerProvider here, spans go to the one given to otel.SetTracerProvider.
	handler, err := newHandler(tracing.Options{})
	if err != nil {
		log.Fatal(err)
	}

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Serving MCP at http://%[1]s/go-sdk and http://%[1]s/mcp-go\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}

func newHandler(telemetry tracing.Options) (http.Handler, error) {
	trace, err := tracing.New(telemetry)
	if err != nil {
		return nil, err
	}
	checkOrigin, err := origin.New(origin.Options{})
	if err != nil {
		return nil, err
	}
	checkHeaders, err := headers.New(headers.Options{})
	if err != nil {
		return nil, err
	}

	router := http.NewServeMux()
	// Tracing is outermost so that it sees refusals. Authentication would go
	// between origin, which answers preflights, and headers, which reads the body.
	router.Handle("/go-sdk", trace(checkOrigin(checkHeaders(goSDKHandler()))))
	router.Handle("/mcp-go", trace(checkOrigin(checkHeaders(mcpGoHandler()))))
	return router, nil
}

func goSDKHandler() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "go-sdk", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "hello", Description: "Says hello."},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "hello from go-sdk"}}}, nil, nil
		})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func mcpGoHandler() http.Handler {
	server := mcpgoserver.NewMCPServer("mcp-go", "1.0.0")
	server.AddTool(mcpgo.NewTool("hello", mcpgo.WithDescription("Says hello.")),
		func(context.Context, mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
			return mcpgo.NewToolResultText("hello from mcp-go"), nil
		})
	return mcpgoserver.NewStreamableHTTPServer(server)
}
