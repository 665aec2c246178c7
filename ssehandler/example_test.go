package ssehandler_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// A client opens a stream and makes a call. The application adds an event of
// its own, and then shuts down.
func Example() {
	greeter := backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) {
		return json.RawMessage(`{"greeting":"hello"}`), nil
	})
	handler, err := ssehandler.New(greeter, ssehandler.Options{})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(handler)

	stream, err := http.Get(server.URL + "/mcp")
	if err != nil {
		log.Fatal(err)
	}
	id, lines := stream.Header.Get("Mcp-Session-Id"), bufio.NewScanner(stream.Body)
	printEvent := func() {
		for lines.Scan() && lines.Text() != "" {
			fmt.Println(strings.ReplaceAll(lines.Text(), id, "SESSION"))
		}
		fmt.Println()
	}
	printEvent()

	accepted, err := http.Post(server.URL+"/mcp?sessionId="+id, "application/json",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"greet"}`))
	if err != nil {
		log.Fatal(err)
	}
	accepted.Body.Close()
	printEvent()

	ctx := context.Background()
	if err := handler.Send(ctx, id, []byte("two\nlines")); err != nil {
		log.Fatal(err)
	}
	printEvent()

	if err := handler.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	printEvent()
	stream.Body.Close()
	server.Close()

	// Output:
	// id: SESSION_0
	// event: endpoint
	// data: /mcp?sessionId=SESSION
	//
	// id: SESSION_1
	// event: message
	// data: {"jsonrpc":"2.0","id":1,"result":{"greeting":"hello"}}
	//
	// id: SESSION_2
	// event: message
	// data: two
	// data: lines
	//
	// event: close
	// data: {"status":"closed"}
	// retry: 5000
}
