// Package wrapping is what makes wrappers around a backend work: it finds the
// optional interfaces behind them, and makes their changes to a request hold.
package wrapping

import (
	"errors"
	"net/http"

	"github.com/mcpsse/mcpsse/backend"
)

// ErrNotAttached is what a [backend.SessionKeeper] returns for a session of
// which it has not been told. The core shows its text to the client too.
var ErrNotAttached = errors.New("the backend was not told of the session: " +
	"a wrapper around it needs the method Unwrap() backend.Handler, or should be a plugin's Wrap")

// Find returns the outermost handler that is a T, looking behind each [backend.Wrapper].
func Find[T any](h backend.Handler) (found T, ok bool) {
	for h != nil {
		if found, ok = h.(T); ok {
			break
		}
		wrapper, isWrapper := h.(backend.Wrapper)
		if !isWrapper {
			break
		}
		h = wrapper.Unwrap()
	}
	return found, ok
}

// Revisions returns those that a backend speaks, or nil if it does not say.
func Revisions(h backend.Handler) []string {
	if lister, ok := Find[backend.RevisionLister](h); ok {
		return lister.Revisions()
	}
	return nil
}

// DefaultOwner names the caller of a request as the backend does, or else by its [backend.Caller].
func DefaultOwner(h backend.Handler) func(*http.Request) string {
	namer, _ := Find[backend.OwnerNamer](h)
	return func(r *http.Request) string {
		if namer != nil {
			if name := namer.Owner(r); name != "" {
				return name
			}
		}
		if caller := backend.CallerFrom(r.Context()); caller != nil {
			return caller.ID
		}
		return ""
	}
}

// PinsSessions reports whether a backend's sessions cannot move to another replica.
func PinsSessions(h backend.Handler) bool {
	pinner, ok := Find[backend.Pinner](h)
	return ok && pinner.PinsSessions()
}
