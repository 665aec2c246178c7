// Command routers mounts the stack under a prefix in gorilla/mux or in
// http.ServeMux, behind bearer tokens. Each session serves only the user who
// opened it. Try the tokens "alice-token" and "bob-token".
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/gorilla/mux"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8082", "the `address` to listen on")
	router := flag.String("router", "gorilla", "the `router`: gorilla or servemux")
	flag.Parse()

	mount, ok := routers[*router]
	if !ok {
		log.Fatalf("unknown -router %q: use gorilla or servemux", *router)
	}
	stack, err := newStack()
	if err != nil {
		log.Fatal(err)
	}
	handler := mount(stack)

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Serving MCP at http://%s/api/mcp\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}

// Each router takes all methods, since the stack answers preflights and DELETE
// too. Each spelling of the path is a route of its own, since a client that
// follows a redirect may drop its body or its Authorization.
var routers = map[string]func(stack http.Handler) http.Handler{
	"gorilla":  inGorilla,
	"servemux": inServeMux,
}

func inGorilla(stack http.Handler) http.Handler {
	router := mux.NewRouter()
	api := router.PathPrefix("/api").Subrouter()
	api.Handle("/mcp", stack)
	api.Handle("/mcp/", stack)
	return router
}

func inServeMux(stack http.Handler) http.Handler {
	router := http.NewServeMux()
	router.Handle("/api/mcp", stack)
	router.Handle("/api/mcp/{$}", stack)
	return router
}

func newStack() (*middleware.Stack, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "routers", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "whoami", Description: "Names the caller."}, whoami)

	// In Options.Auth, and not on the router, it is spared the preflights of
	// browsers, which carry no token. The backend binds sessions to the token's
	// UserID; with authentication of another kind, set Options.Core.Owner.
	return middleware.New(gosdk.New(server), middleware.Options{Auth: auth.RequireBearerToken(verify, nil)})
}

// verify stands in for your identity provider.
func verify(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	user, ok := users[token]
	if !ok {
		return nil, auth.ErrInvalidToken
	}
	return &auth.TokenInfo{UserID: user, Expiration: time.Now().Add(time.Hour)}, nil
}

var users = map[string]string{"alice-token": "alice", "bob-token": "bob"}

type caller struct {
	User string `json:"user"`
}

func whoami(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, caller, error) {
	return nil, caller{User: req.Extra.TokenInfo.UserID}, nil
}
