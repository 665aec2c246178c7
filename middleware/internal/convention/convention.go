// Package convention lets the built-in plugins check their options and number their errors as the core does.
package convention

import (
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/option"
)

// CodeTimeout is the error of a call that has run past Core.CallTimeout.
const CodeTimeout = jsonrpc.CodeTimeout

// ErrorCode returns the JSON-RPC error code that stands for an HTTP status, such as -31403 for 403.
func ErrorCode(status int) int { return -31000 - status }

// Positive gives an option that is zero its default, and refuses a negative one.
func Positive[T ~int | ~int64](name string, value *T, fallback T) error {
	return option.Positive(name, value, fallback)
}
