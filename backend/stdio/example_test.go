package stdio_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/stdio"
	"github.com/mcpsse/mcpsse/middleware"
)

func Example() {
	ctx := context.Background()
	children, err := stdio.New(ctx, func(*backend.Caller) *exec.Cmd {
		return exec.Command(os.Args[0], "child", "go-sdk") // Your server's command goes here.
	}, stdio.Options{MaxChildren: 10})
	if err != nil {
		log.Fatal(err)
	}
	stack, err := middleware.New(children, middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}

	r := httptest.NewRequest(http.MethodPost, "http://localhost/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize",
		"params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"example","version":"1"}}}`))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	w := httptest.NewRecorder()
	stack.ServeHTTP(w, r)
	fmt.Println("status:", w.Code, "session:", w.Header().Get("Mcp-Session-Id") != "")

	fmt.Println("stopped:", stack.Shutdown(ctx) == nil)
	// Output:
	// status: 200 session: true
	// stopped: true
}
