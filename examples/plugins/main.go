// Command plugins adds a plugin of its own to the stack, an allow-list of tools,
// and replaces the built-in tracing with a line of log for each message.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8084", "the `address` to listen on")
	flag.Parse()

	stack, err := newStack(slog.Default())
	if err != nil {
		log.Fatal(err)
	}
	handler := http.NewServeMux()
	handler.Handle("/mcp", stack)

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Serving MCP at http://%s/mcp\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}

func newStack(logger *slog.Logger) (*middleware.Stack, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "plugins", Version: "1.0.0"}, nil)
	for _, name := range []string{"read", "erase"} {
		mcp.AddTool(server, &mcp.Tool{Name: name, Description: "Pretends to " + name + "."},
			func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil, nil
			})
	}
	return middleware.New(gosdk.New(server), middleware.Options{},
		middleware.After(middleware.Headers, allowTools("read")),
		middleware.Replace(middleware.Tracing, logMessages(logger)),
	)
}

// allowTools hides all tools but the named ones. It wraps the backend and not
// the HTTP handler, so it sees each message alike in every revision and in batches.
func allowTools(names ...string) middleware.Plugin {
	return middleware.Plugin{Name: "allow-tools", Wrap: func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			if req.Method == "tools/call" && !slices.Contains(names, req.Name) {
				return nil, &backend.Error{Code: backend.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q", req.Name)}
			}
			result, err := next.Handle(ctx, req)
			if err != nil || req.Method != "tools/list" {
				return result, err
			}
			return keepTools(result, names)
		})
	}}
}

// keepTools filters a result of tools/list. What it does not read stays raw, so
// cursors, schemas and the members of later revisions pass unchanged.
func keepTools(result json.RawMessage, names []string) (json.RawMessage, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(result, &members); err != nil {
		return nil, err
	}
	var tools []map[string]json.RawMessage
	if err := json.Unmarshal(members["tools"], &tools); err != nil {
		return nil, err
	}
	kept, err := json.Marshal(slices.DeleteFunc(tools, func(tool map[string]json.RawMessage) bool {
		var name string
		return json.Unmarshal(tool["name"], &name) != nil || !slices.Contains(names, name)
	}))
	if err != nil {
		return nil, err
	}
	members["tools"] = kept
	return json.Marshal(members)
}

// logMessages has no name, and so takes that of the plugin it replaces. In the
// place of tracing it is outermost, and sees what allowTools refuses.
func logMessages(logger *slog.Logger) middleware.Plugin {
	return middleware.Plugin{Wrap: func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			start := time.Now()
			result, err := next.Handle(ctx, req)
			logger.InfoContext(ctx, "handled", "method", req.Method, "name", req.Name, "ok", err == nil, "took", time.Since(start))
			return result, err
		})
	}}
}
