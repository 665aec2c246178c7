package headers

import (
	"net/http"
	"slices"
	"strings"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// Under 2026-07-28 some headers mirror the body, so that a gateway can route
// without parsing it. They are worth trusting only if the server compares them.

func mismatch(format string, args ...any) *jsonrpc.Refusal {
	return jsonrpc.Refuse(http.StatusBadRequest, jsonrpc.CodeHeaderMismatch, "header mismatch: "+format, args...)
}

func checkMethod(header http.Header, message *jsonrpc.Message) *jsonrpc.Refusal {
	lines := header[protocol.HeaderMethod]
	if len(lines) == 0 && !message.IsRequest() { // the revision sets no headers for notifications
		return nil
	}
	method, err := plainValue(lines)
	if err != nil {
		return mismatch("%s %v", protocol.HeaderMethod, err)
	}
	if method != message.Method {
		return mismatch("%s is %q, but the body's method is %q", protocol.HeaderMethod, jsonrpc.Clip(method), jsonrpc.Clip(message.Method))
	}
	return nil
}

// checkName also holds a message without an id to the rule: a lax server would run it.
func checkName(header http.Header, message *jsonrpc.Message) *jsonrpc.Refusal {
	switch message.Method {
	case protocol.MethodCallTool, protocol.MethodGetPrompt, protocol.MethodReadResource:
	default:
		return nil
	}
	name, err := decodedValue(header[protocol.HeaderName])
	if err != nil {
		return mismatch("%s %v", protocol.HeaderName, err)
	}
	if name != message.Name {
		return mismatch("%s is %q, but params.%s is %q",
			protocol.HeaderName, jsonrpc.Clip(name), jsonrpc.NameKey(message.Method), jsonrpc.Clip(message.Name))
	}
	return nil
}

// checkParams quotes no values: refusals are logged, and arguments are the user's data.
func checkParams(header http.Header, arguments []byte, declared map[string][]string) *jsonrpc.Refusal {
	for name, path := range declared {
		argument, refusal := findArgument(arguments, path, declared)
		if refusal != nil {
			return refusal
		}
		if err := compareArgument(paramLines(header, name), argument); err != nil {
			return mismatch("%s%s, for argument %q, %v", protocol.HeaderParamPrefix, name, strings.Join(path, "."), err)
		}
	}
	return nil
}

// paramLines searches, because building the canonical key would allocate.
func paramLines(header http.Header, name string) []string {
	for key, lines := range header {
		if suffix, ok := strings.CutPrefix(key, protocol.HeaderParamPrefix); ok && strings.EqualFold(suffix, name) {
			return lines
		}
	}
	return nil
}

// findArgument returns the raw value at path, or nil. It refuses a key that
// differs from a step of the path only in case: encoding/json would hand its
// value to the tool, unseen by whoever trusted the header.
func findArgument(value []byte, path []string, declared map[string][]string) ([]byte, *jsonrpc.Refusal) {
	for depth, step := range path {
		var found []byte
		for key, member := range jsonrpc.Members(value) {
			if string(key) == step {
				found = member
			} else if jsonrpc.EqualFold(key, step) && !isDeclared(declared, path[:depth], key) {
				return nil, mismatch("argument key %q differs only in case from %q, which a header mirrors", string(key), step)
			}
		}
		value = found
	}
	return value, nil
}

// isDeclared reports whether key, under parent, is itself on a declared path.
func isDeclared(declared map[string][]string, parent []string, key []byte) bool {
	for _, path := range declared {
		if len(path) > len(parent) && path[len(parent)] == string(key) && slices.Equal(path[:len(parent)], parent) {
			return true
		}
	}
	return false
}
