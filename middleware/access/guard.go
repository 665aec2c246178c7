package access

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/internal/bearer"
)

// guard judges what the client has sent, while a status can still be set.
type guard struct {
	rules   *rules
	next    http.Handler
	inStack bool // a wrapper stands behind it, and answers for hidden items
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	messages, ok := middleware.Messages(w, r)
	if !ok {
		return
	}
	if refusal := g.check(r, messages); refusal != nil {
		middleware.Refuse(w, r, *refusal)
		return
	}
	if g.rules.hides(Resource) {
		w = &updateFilter{ResponseWriter: w, ctx: r.Context(), rules: g.rules}
	}
	g.next.ServeHTTP(w, r)
}

func (g *guard) check(r *http.Request, messages []backend.Message) *middleware.Refusal {
	var needed Decision
	for _, m := range messages {
		hidden, scopes, err := g.rules.judge(r.Context(), m.Method, m.Name, m.Params)
		if err != nil {
			return invalidParams("invalid_params", err.Error())
		}
		if len(hidden) > 0 && !g.inStack {
			return invalidParams("hidden", fmt.Sprintf("unknown %s %.128q", hidden[0].Kind, hidden[0].Name))
		}
		needed = needed.and(Decision{Scopes: scopes})
	}
	caller := backend.CallerFrom(r.Context())
	if hasScopes(caller, needed.Scopes) {
		return nil
	}
	refusal := &middleware.Refusal{Status: http.StatusForbidden, Reason: "insufficient_scope", Message: scopeMessage(needed.Scopes)}
	code := refusal.Reason
	if caller == nil { // RFC 6750 gives no error code to a request without credentials.
		refusal.Status, refusal.Reason, code = http.StatusUnauthorized, "missing_token", ""
	}
	refusal.Header = http.Header{"Www-Authenticate": {bearer.Challenge(r.Context(), code, "", needed.Scopes)}}
	return refusal
}

func invalidParams(reason, message string) *middleware.Refusal {
	return &middleware.Refusal{Status: http.StatusBadRequest, Code: backend.CodeInvalidParams, Reason: reason, Message: message}
}

func scopeMessage(scopes []string) string {
	return "send a token that has these scopes: " + strings.Join(scopes, " ")
}
