package gosdk

import (
	"context"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpsse/mcpsse/backend"
)

// ShareCaller is a middleware that makes a [backend.Caller] and go-sdk's [auth.TokenInfo]
// stand for each other: if the request has one, the next handler finds both.
//
// A stack around [New] does this by itself. Use it behind [auth.RequireBearerToken] with
// another backend, or where plugins stand before go-sdk's own handler.
func ShareCaller(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, shareCaller(r)) })
}

func shareCaller(r *http.Request) *http.Request {
	ctx := r.Context()
	switch caller, token := backend.CallerFrom(ctx), auth.TokenInfoFromContext(ctx); {
	case caller == nil && token != nil:
		caller = &backend.Caller{ID: token.UserID, Scopes: token.Scopes, Expiry: token.Expiration, Claims: token.Extra}
		return r.WithContext(backend.WithCaller(ctx, caller))
	case caller != nil && token == nil:
		token = &auth.TokenInfo{UserID: caller.ID, Scopes: caller.Scopes, Expiration: caller.Expiry, Extra: caller.Claims}
		return r.WithContext(context.WithValue(ctx, tokenInfoKey(), token))
	}
	return r
}

// tokenInfoKey returns the context key of a TokenInfo. The SDK exports no way to
// set one, so this notes which key it asks for.
var tokenInfoKey = sync.OnceValue(func() any {
	ctx := &keyRecorder{Context: context.Background()}
	auth.TokenInfoFromContext(ctx)
	return ctx.key
})

type keyRecorder struct {
	context.Context
	key any
}

func (c *keyRecorder) Value(key any) any {
	c.key = key
	return nil
}
