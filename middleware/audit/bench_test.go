package audit_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/audit"
)

// BenchmarkCall measures a small call through a stack, without the plugin and with it writing JSON.
func BenchmarkCall(b *testing.B) {
	trail, err := audit.New(audit.Options{Logger: slog.New(slog.NewJSONHandler(io.Discard, nil))}) //nolint:sloglint // encoding is part of the cost
	require.NoError(b, err)
	for name, plugins := range map[string][]middleware.Plugin{"without": nil, "with": {trail}} {
		b.Run(name, func(b *testing.B) {
			options := middleware.Options{}
			options.Core.Sessionless = true
			stack, err := middleware.New(backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) {
				return json.RawMessage(`{"content":[{"type":"text","text":"hello"}]}`), nil
			}), options, middleware.Use(plugins...))
			require.NoError(b, err)
			header, body := mcptest.NewClient(b, "").Header, call("1", "fine")
			b.ReportAllocs()
			for b.Loop() {
				w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "http://localhost/", strings.NewReader(body))
				r.Header = header
				if stack.ServeHTTP(w, r); w.Code != http.StatusOK {
					b.Fatal(w.Body)
				}
			}
			require.NoError(b, stack.Shutdown(context.Background()))
		})
	}
}
