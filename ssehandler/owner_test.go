package ssehandler_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// namingOwner is a backend that takes the caller's name from a header.
type namingOwner struct{ *script }

func (namingOwner) Owner(r *http.Request) string { return r.Header.Get("X-User") }

func namesOwners(s *script) backend.Handler { return namingOwner{s} }

func TestAnotherCallerCannotUseResumeOrEndASession(t *testing.T) {
	bubble(t, setup{Backend: namesOwners}, func(t *testing.T, c *cluster) {
		in := c.a.client.With("X-User", "ada").Session(revPriming)
		listening, r := in.Get(), in.Post(rpc("ask", ""))
		listening.Event()
		request := r.Message()

		for _, user := range []string{"bob", ""} {
			for _, url := range []string{c.a.url, c.b.url} {
				other := in.With("X-User", user).At(url)
				refusedAsUnknown(t, other.Post(rpc("ping", "")))
				refusedAsUnknown(t, other.Post(cancelOf("1")))
				refusedAsUnknown(t, other.Post(answerTo(request, `"result":{"by":"another"}`)))
				refusedAsUnknown(t, other.Get())
				refusedAsUnknown(t, other.With("Mcp-Session-Id", "").Resume(listening.LastID))
				refusedAsUnknown(t, other.With("Mcp-Session-Id", "").Resume(r.LastID))
				refusedAsUnknown(t, other.Do(http.MethodDelete, ""))
			}
		}

		gets202(t, in.With("Authorization", "Bearer refreshed").At(c.b.url).Post(answerTo(request, `"result":{"by":"ada"}`)))
		assert.JSONEq(t, `{"by":"ada"}`, string(r.Reply().Result))
		nothingMoreCame(t, c, in, listening)
		assert.Equal(t, 204, in.Do(http.MethodDelete, "").StatusCode)
	})
}

func TestGetFirstAndAnonymousSessionsHaveOwnersToo(t *testing.T) {
	bubble(t, setup{Backend: namesOwners}, func(t *testing.T, c *cluster) {
		legacy, _ := c.a.client.With("X-User", "ada").GetFirst()
		refusedAsUnknown(t, legacy.With("X-User", "bob").Post(rpc("ping", "")))
		gets202(t, legacy.Post(rpc("ping", "")))

		anonymous := c.a.client.Session(revPlain)
		refusedAsUnknown(t, anonymous.With("X-User", "bob").Post(rpc("ping", "")))
		stillServes(t, anonymous)
	})
}

func TestTheOwnerOptionOverridesTheBackendAndIsNotStored(t *testing.T) {
	byToken := ssehandler.Options{Owner: func(r *http.Request) string { return r.Header.Get("Authorization") }}
	bubble(t, setup{Backend: namesOwners, Options: byToken}, func(t *testing.T, c *cluster) {
		in := c.a.client.With("Authorization", "top-secret", "X-User", "ada").Session(revPlain)
		stillServes(t, in.With("X-User", "bob"))
		refusedAsUnknown(t, in.With("Authorization", "other").Post(rpc("ping", "")))

		stored, err := c.memory.Load(t.Context(), in.SessionID())
		require.NoError(t, err)
		assert.NotContains(t, stored.Owner+string(stored.Data), "top-secret")
	})
}
