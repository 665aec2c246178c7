package access

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware/internal/convention"
)

// wrapper judges a request again as the outer wrappers have left it, and filters its result.
type wrapper struct {
	rules *rules
	next  backend.Handler
}

func (w *wrapper) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	hidden, scopes, err := w.rules.judge(ctx, req.Method, req.Name, req.Params)
	switch {
	case err != nil:
		return nil, &backend.Error{Code: backend.CodeInvalidParams, Message: err.Error()}
	case !hasScopes(backend.CallerFrom(ctx), scopes):
		return nil, &backend.Error{Code: convention.ErrorCode(http.StatusForbidden), Message: scopeMessage(scopes)}
	case len(hidden) > 0:
		return handleAsUnknown(ctx, w.next, req, hidden)
	case req.Method == methodComplete && w.rules.hides(Resource):
		return w.complete(ctx, req)
	}
	personal := w.rules.custom != nil || len(scopes) > 0
	if l, ok := listings[req.Method]; ok && (personal || w.rules.hides(l.kind)) {
		return w.list(ctx, req, l, personal)
	}
	return w.next.Handle(ctx, req)
}
