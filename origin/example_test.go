package origin_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/mcpsse/mcpsse/origin"
)

func Example() {
	check, err := origin.New(origin.Options{AllowedOrigins: []string{"https://*.example.com"}})
	if err != nil {
		log.Fatal(err)
	}
	handler := check(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, "served")
	}))

	for _, page := range []string{"https://app.example.com", "https://evil.test"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", nil)
		r.Header.Set("Origin", page)
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Body)
	}
	// Output:
	// 200 served
	// 403 {"jsonrpc":"2.0","error":{"code":-32600,"message":"Origin \"https://evil.test\" is not allowed: add it to AllowedOrigins"}}
}
