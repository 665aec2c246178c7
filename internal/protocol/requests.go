package protocol

import (
	"net/http"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// IsClientRequest reports whether some revision, or the tasks extension,
// defines method as a request that a client sends.
func IsClientRequest(method string) bool {
	switch method {
	case MethodInitialize, MethodDiscover, "ping", MethodSetLevel, MethodListen, "completion/complete",
		"tools/list", MethodCallTool, "prompts/list", MethodGetPrompt,
		"resources/list", "resources/templates/list", MethodReadResource, MethodSubscribe, MethodUnsubscribe,
		"tasks/get", "tasks/update", "tasks/cancel", "tasks/list", "tasks/result":
		return true
	}
	return false
}

// checkRequestIDs refuses a request without an id, which would pass for a
// notification and never be answered.
func checkRequestIDs(body *jsonrpc.Body) *jsonrpc.Refusal {
	for i := range body.Messages {
		if message := &body.Messages[i]; message.ID == nil && IsClientRequest(message.Method) {
			return jsonrpc.Refuse(http.StatusBadRequest, jsonrpc.CodeInvalidRequest,
				`%s is a request, but the message has no "id": send a string or an integer`, message.Method)
		}
	}
	return nil
}
