package call

import (
	"time"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
)

var errSignedOut = &jsonrpc.Refusal{Code: jsonrpc.CodeInternal, Message: "the caller was signed out before the call ended"}

// SignOut ends the calls without a stored session that began before their owner's cutoff.
// The keys are digests of owners. A call keeps only the name, so that admitting it hashes nothing.
func (r *Runner) SignOut(cutoffs map[string]time.Time) {
	for _, c := range r.callsWithoutSession() {
		x := c.exchange
		switch cutoff, found := cutoffs[session.OwnerDigest(x.Owner)]; {
		case !found || !x.admitted.Before(cutoff):
		case x.IsSubscription():
			x.EndSubscription()
		default:
			c.Abort(errSignedOut)
		}
	}
}
