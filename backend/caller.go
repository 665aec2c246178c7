package backend

import (
	"context"
	"net/http"
	"time"
)

// Caller is who has sent a request, as authentication has found. Nobody changes one that is in a context.
type Caller struct {
	// ID names the user and not the token, so that it outlasts a refresh. It is the
	// default owner of a session, and may be logged.
	ID     string
	Scopes []string
	// Expiry is when the credential ends, or zero if that is unknown.
	Expiry time.Time
	// Claims are those of the token, as encoding/json decodes them.
	Claims map[string]any
}

type callerKey struct{}

// WithCaller returns a context that carries the caller. Authentication middlewares use it.
func WithCaller(ctx context.Context, caller *Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerFrom returns the caller in the context of a request or a call, or nil for an anonymous one.
func CallerFrom(ctx context.Context) *Caller {
	caller, _ := ctx.Value(callerKey{}).(*Caller)
	return caller
}

// CallerSharer is a backend whose SDK has its own way to put a caller in a context.
type CallerSharer interface {
	// ShareCaller returns r with the caller in both forms, if it has either. It
	// is called several times for a request, and returns r if nothing is missing.
	ShareCaller(r *http.Request) *http.Request
}
