package headers_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/mcpsse/mcpsse/headers"
)

func Example() {
	check, err := headers.New(headers.Options{})
	if err != nil {
		log.Fatal(err)
	}
	handler := check(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, "served")
	}))

	for _, accept := range []string{"application/json", "text/html"} {
		body := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", body)
		r.Header.Set("Content-Type", "application/json")
		r.Header.Set("Accept", accept)
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Body)
	}
	// Output:
	// 200 served
	// 406 {"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"Accept must allow application/json or text/event-stream"}}
}
