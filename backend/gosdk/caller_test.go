package gosdk_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/gosdk"
)

func TestATokenInfoFollowsACallerThatIsReplaced(t *testing.T) {
	as := func(id string, next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			gosdk.ShareCaller(next).ServeHTTP(w, r.WithContext(backend.WithCaller(r.Context(), &backend.Caller{ID: id})))
		})
	}
	w := httptest.NewRecorder()
	as("ann", as("blue/ann", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, auth.TokenInfoFromContext(r.Context()).UserID)
	}))).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Equal(t, "blue/ann", w.Body.String())
}
