// Package backendtest checks a backend against the contract of package backend,
// and has a fake client and session for testing a plugin.
//
// The server that [Run] checks declares logging, resources with subscribe and
// tools with listChanged. It has the resources test://a and test://b, and these
// tools. Each answers with one text, which is "done" unless this list names another.
//
//   - progress {steps} reports the progress 1, 2 and so on up to steps.
//   - wait {text} reports the progress 1, and runs until it is cancelled or released. It answers with text.
//   - waiting answers with the number of the server's running wait calls.
//   - release releases those calls.
//   - ask {method} sends the client elicitation/create, sampling/createMessage or roots/list.
//     It answers with the client's action, model or first root URI, and fails if the client does.
//   - log logs once at the level info, and then once at error.
//   - update {uri} tells the subscribers of that resource that it has changed.
//   - change changes the list of tools, for example by adding one.
package backendtest

import (
	"slices"
	"testing"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

const (
	sessionRevision   = "2025-11-25"
	statelessRevision = "2026-07-28"
)

// Run checks a backend behind a real stack on loopback, with one subtest for each duty.
// It calls newBackend for each stack, and shuts that stack down. Each backend must
// have a server of its own, as a replica has.
//
// The checks use the revisions 2025-11-25 and 2026-07-28. They skip one that the
// backend leaves out as a [backend.RevisionLister].
func Run(t *testing.T, newBackend func(*testing.T) backend.Handler) {
	inSession, stateless := []string{sessionRevision}, []string{statelessRevision}
	both := slices.Concat(inSession, stateless)
	for _, duty := range []struct {
		name      string
		revisions []string
		check     func(*scene)
	}{
		{"Progress", both, checkProgress},
		{"Errors", both, checkErrors},
		{"Cancellation", both, checkCancellation},
		{"OneIDTwice", both, checkOneIDTwice},
		{"RequestsToTheClient", inSession, checkRequestsToTheClient},
		{"LogLevels", both, checkLogLevels},
		{"Subscriptions", inSession, checkSubscriptions},
		{"Listen", stateless, checkListen},
		{"ChangeOfReplica", inSession, checkChangeOfReplica},
		{"GracefulShutdown", inSession, checkGracefulShutdown},
		{"ForcedShutdown", both, checkForcedShutdown},
	} {
		for _, revision := range duty.revisions {
			t.Run(duty.name+"/"+revision, func(t *testing.T) {
				s := newScene(t, revision, newBackend)
				if spoken := wrapping.Revisions(s.home.backend); len(spoken) > 0 && !slices.Contains(spoken, revision) {
					t.Skip("the backend does not speak this revision")
				}
				duty.check(s)
			})
		}
	}
}
