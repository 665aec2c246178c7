package access_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware/access"
)

func Example() {
	rules, err := access.New(access.Options{ToolScopes: map[string][]string{"delete_customer": {"crm:write"}}})
	if err != nil {
		log.Fatal(err)
	}
	handler := rules.Middleware(http.NotFoundHandler()) // in a stack: middleware.Use(rules)

	r := httptest.NewRequest(http.MethodPost, "/mcp",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"delete_customer"}}`))
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r.WithContext(backend.WithCaller(r.Context(), &backend.Caller{ID: "ann"})))
	fmt.Println(w.Code, w.Header().Get("WWW-Authenticate"))
	// Output: 403 Bearer error="insufficient_scope", scope="crm:write"
}
