package ratelimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/mcpsse/mcpsse/middleware/ratelimit"
)

func Example() {
	limit, err := ratelimit.New(ratelimit.Options{PerMinute: 2})
	if err != nil {
		log.Fatal(err)
	}
	// In a stack, this is middleware.Use(limit).
	handler := limit.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for range 3 {
		body := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/mcp", body))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 200
	// 429
}
