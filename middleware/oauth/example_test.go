package oauth_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware/oauth"
)

func Example() {
	guard, err := oauth.New(context.Background(), oauth.Options{
		Issuer:   "https://id.example.com",
		Resource: "https://mcp.example.com/mcp",
		// Without Verify, tokens are JWTs and are checked against the issuer's keys.
		Verify: func(_ context.Context, token string) (*backend.Caller, error) {
			if token != "a-token-of-ada" {
				return nil, oauth.ErrInvalidToken
			}
			return &backend.Caller{ID: "ada"}, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	router := http.NewServeMux()
	router.Handle(guard.MetadataPath(), guard.Metadata())
	router.Handle("/mcp", guard.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("called by", backend.CallerFrom(r.Context()).ID)
	})))

	request, response := httptest.NewRequest(http.MethodPost, "/mcp", nil), httptest.NewRecorder()
	router.ServeHTTP(response, request)
	fmt.Println(response.Code, response.Header().Get("WWW-Authenticate"))
	request.Header.Set("Authorization", "Bearer a-token-of-ada")
	router.ServeHTTP(httptest.NewRecorder(), request)
	// Output:
	// 401 Bearer resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp"
	// called by ada
}
