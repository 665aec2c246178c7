package middleware

import (
	"net/http"
	"slices"
)

// Chain composes middlewares into one, the first outermost. It skips nil ones.
func Chain(middlewares ...func(http.Handler) http.Handler) func(http.Handler) http.Handler {
	return nest(slices.Clone(middlewares))
}

func nest[H any](layers []func(H) H) func(H) H {
	return func(inner H) H {
		for _, layer := range slices.Backward(layers) {
			if layer != nil {
				inner = layer(inner)
			}
		}
		return inner
	}
}
