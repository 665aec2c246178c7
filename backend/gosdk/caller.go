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
	now := identity{caller: backend.CallerFrom(ctx), token: auth.TokenInfoFromContext(ctx)}
	before, _ := ctx.Value(identityKey{}).(identity)
	switch newCaller, newToken := now.caller != before.caller, now.token != before.token; {
	case newToken && !newCaller && now.token != nil:
		now.caller = &backend.Caller{ID: now.token.UserID, Scopes: now.token.Scopes, Expiry: now.token.Expiration, Claims: now.token.Extra}
		ctx = backend.WithCaller(ctx, now.caller)
	case newCaller && !newToken && now.caller != nil:
		now.token = &auth.TokenInfo{UserID: now.caller.ID, Scopes: now.caller.Scopes, Expiration: now.caller.Expiry, Extra: now.caller.Claims}
		ctx = context.WithValue(ctx, tokenInfoKey(), now.token)
	default:
		return r
	}
	return r.WithContext(context.WithValue(ctx, identityKey{}, now))
}

// identity is the two forms as they last agreed. It tells which of them a later middleware has replaced.
type identity struct {
	caller *backend.Caller
	token  *auth.TokenInfo
}

type identityKey struct{}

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
