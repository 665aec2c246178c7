package access_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
)

// BenchmarkAllowedCall measures both halves of the plugin, with the body parsed already as in a stack.
func BenchmarkAllowedCall(b *testing.B) {
	rules := plugin(b, table)
	inner := rules.Wrap(backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) { return nil, nil }))
	req := &backend.Request{Method: "tools/call", Name: "write"}
	handler := rules.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = inner.Handle(r.Context(), req) }))
	ctx := backend.WithCaller(b.Context(), &backend.Caller{ID: "ann", Scopes: []string{"read", "write"}})
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(call("write")))
	middleware.Messages(w, r)
	b.ReportAllocs()
	for b.Loop() {
		handler.ServeHTTP(w, r)
	}
	require.Empty(b, w.Body.String())
}
