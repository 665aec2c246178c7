// Package bearer writes the WWW-Authenticate challenges of RFC 6750, for the plugins that send one.
package bearer

import (
	"context"
	"strings"
)

type metadataKey struct{}

// WithMetadataURL returns a context whose challenges point to that protected resource
// metadata (RFC 9728). It takes a pointer because that fits a context without an allocation.
func WithMetadataURL(ctx context.Context, url *string) context.Context {
	return context.WithValue(ctx, metadataKey{}, url)
}

// Challenge returns a value for WWW-Authenticate. It leaves out what is empty,
// and has resource_metadata if the context comes from [WithMetadataURL].
func Challenge(ctx context.Context, errorCode, description string, scopes []string) string {
	var params []string
	add := func(name, value string) {
		if value != "" {
			params = append(params, name+`="`+strings.Map(quotable, value)+`"`)
		}
	}
	add("error", errorCode)
	add("scope", strings.Join(scopes, " "))
	if url, ok := ctx.Value(metadataKey{}).(*string); ok {
		add("resource_metadata", *url)
	}
	// The description comes last, because some clients take the first "scope=" that they find.
	add("error_description", description)
	if len(params) == 0 {
		return "Bearer"
	}
	return "Bearer " + strings.Join(params, ", ")
}

// quotable replaces the characters that RFC 6750 forbids in a value, even when escaped.
func quotable(r rune) rune {
	switch {
	case r == '"':
		return '\''
	case r == '\\' || r < ' ' || r > '~':
		return '?'
	}
	return r
}

// ValidScope reports whether RFC 6749 allows name as one scope.
func ValidScope(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || quotable(r) != r })
}
