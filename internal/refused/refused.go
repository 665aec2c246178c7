// Package refused describes a refused request to the hooks, for the core and the stack alike.
package refused

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// CoreLayer is the layer of a refusal by the core.
const CoreLayer = "core"

// Info describes the refusal of r. Refusal is nil if the layer wrote its own response.
func Info(r *http.Request, layer string, status int, refusal *jsonrpc.Refusal) backend.RefusalInfo {
	info := backend.RefusalInfo{Layer: layer, Status: status, HTTP: r}
	if refusal != nil {
		info.Reason, info.Message = refusal.Reason, refusal.Message
	}
	info.Reason = cmp.Or(info.Reason, strings.ReplaceAll(strings.ToLower(http.StatusText(status)), " ", "_"), "other")
	if body, parsed := r.Body.(*jsonrpc.Body); parsed {
		info.Messages = Messages(body)
	}
	return info
}

// Messages returns the messages of a body in their public form.
func Messages(body *jsonrpc.Body) []backend.Message {
	messages := make([]backend.Message, len(body.Messages))
	for i := range messages {
		m := &body.Messages[i]
		messages[i] = backend.Message{Method: m.Method, ID: m.ID, Name: m.Name, Params: m.Params, Arguments: m.Arguments, Meta: m.Meta}
	}
	return messages
}
