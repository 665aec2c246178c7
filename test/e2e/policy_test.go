package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/issuertest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
)

const resource = "https://mcp.example.com/mcp"

// guarded is two replicas of examples/full on one Redis, with every plugin.
type guarded struct {
	t      *testing.T
	issuer *issuertest.Issuer
	urls   [2]string
	audit  string
}

func startGuarded(t *testing.T, args ...string) *guarded {
	t.Parallel()
	g := &guarded{t: t, issuer: issuertest.Start(t), audit: filepath.Join(t.TempDir(), "audit.jsonl")}
	args = append(args, "-redis", "redis://"+redistest.Start(t).Addr, "-issuer", g.issuer.URL, "-resource", resource,
		"-scope", "announce=admin", "-scope", "announce=news", "-hide", "confirm", "-audit", g.audit)
	for i := range g.urls {
		g.urls[i] = startFull(t, args...).URL
	}
	return g
}

func (g *guarded) client(user string, scopes ...string) *mcptest.Client {
	return mcptest.NewClient(g.t, g.urls[0]).With("Authorization", "Bearer "+g.issuer.Token(resource, user, scopes...))
}

// caller sends a request to one of the replicas, and returns the HTTP response and the JSON-RPC one.
type caller func(replica int, method, params string) (*mcptest.Response, mcptest.Message)

// eachGeneration opens a client of each generation on the first replica, each as another user.
func (g *guarded) eachGeneration(test func(user string, call caller)) {
	answered := func(r *mcptest.Response) (*mcptest.Response, mcptest.Message) { return r, r.Reply() }
	stateless := g.client("stateless")
	test("stateless", func(replica int, method, params string) (*mcptest.Response, mcptest.Message) {
		return answered(stateless.At(g.urls[replica]).Stateless("1", method, params))
	})
	for user, wrap := range map[string]string{"plain": "%s", "marked": "\ufeff%s"} {
		in := g.client(user).Session("2025-11-25")
		test(user, func(replica int, method, params string) (*mcptest.Response, mcptest.Message) {
			return answered(in.At(g.urls[replica]).Post(fmt.Sprintf(wrap, mcptest.Request("1", method, params))))
		})
	}
	in, stream := g.client("http+sse").GetFirst()
	in.Post(mcptest.Initialize("2024-11-05"))
	require.Nil(g.t, stream.Reply().Error)
	test("http+sse", func(replica int, method, params string) (*mcptest.Response, mcptest.Message) {
		r := in.At(g.urls[replica]).Post(mcptest.Request("1", method, params))
		if r.StatusCode == http.StatusAccepted {
			return r, stream.Reply()
		}
		return answered(r)
	})
}

// audited waits until the trail has so many lines that hold all the texts.
func (g *guarded) audited(count int, texts ...string) {
	assert.EventuallyWithT(g.t, func(t *assert.CollectT) {
		trail, err := os.ReadFile(g.audit)
		require.NoError(t, err)
		found := 0
		for line := range strings.Lines(string(trail)) {
			if json.Valid([]byte(line)) && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				found++
			}
		}
		assert.Equal(t, count, found, "%q in\n%s", texts, trail)
	}, mcptest.Patience, 10*time.Millisecond)
}

const echoParams = `{"name":"echo","arguments":{"text":"private"}}`

func TestAccessRulesAndTheTimeoutHoldOnBothReplicas(t *testing.T) {
	g := startGuarded(t, "-call-timeout", "2s")
	g.eachGeneration(func(user string, call caller) {
		for replica := range g.urls {
			_, list := call(replica, "tools/list", "{}")
			assert.Contains(t, string(list.Result), `"announce"`, user)
			assert.NotContains(t, string(list.Result), `"confirm"`, user)

			_, hidden := call(replica, "tools/call", `{"name":"confirm"}`)
			_, unknown := call(replica, "tools/call", `{"name":"missing"}`)
			assert.Equal(t, strings.ReplaceAll(unknown.Error.Message, "missing", "confirm"), hidden.Error.Message, user)

			r, _ := call(replica, "tools/call", `{"name":"announce"}`)
			assert.Equal(t, http.StatusForbidden, r.StatusCode, user)
			for _, part := range []string{`error="insufficient_scope"`, `scope="admin news"`, `resource_metadata="https://mcp.example.com/.well-known/`} {
				assert.Contains(t, r.Header.Get("WWW-Authenticate"), part, user)
			}
		}
		g.audited(2, `"`+user+`"`, "announce", "403")
	})
	admin := g.client("root", "admin", "news")
	assert.Contains(t, string(admin.Stateless("1", "tools/call", `{"name":"announce"}`).Reply().Result), "announced")
	assert.Equal(t, -31408, admin.Stateless("1", "tools/call", countParams(1, 60_000)).Reply().Error.Code)
}

func TestReplicasShareEachCallersRate(t *testing.T) {
	g := startGuarded(t, "-rate", "3")
	g.eachGeneration(func(user string, call caller) {
		for i := range 5 {
			r, reply := call(i%2, "tools/call", echoParams)
			assert.Equal(t, i >= 3, r.StatusCode == http.StatusTooManyRequests, "%s, call %d", user, i)
			assert.Equal(t, i >= 3, reply.Error != nil)
		}
		g.audited(5, `"`+user+`"`, "tools/call")
	})
	in, call := g.client("batches").Session("2025-03-26"), mcptest.Request("1", "tools/call", echoParams)
	for i, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
		assert.Equal(t, status, in.At(g.urls[i]).Post("["+call+","+call+"]").StatusCode)
	}
	assert.Equal(t, http.StatusOK, in.Post(call).StatusCode, "the refused batch has used nothing up")
	g.audited(0, "private")
}

func TestTokensAndTheSessionCapHoldOnBothReplicas(t *testing.T) {
	g := startGuarded(t, "-sessions-per-user", "2")
	ping := mcptest.Request("1", "ping", "{}")
	oldest, bob := g.client("ann").Session("2025-11-25"), g.client("bob").Session("2025-11-25")
	for _, url := range g.urls {
		foreign := mcptest.NewClient(t, url).With("Authorization", "Bearer "+g.issuer.Token("https://other.example/mcp", "ann"))
		assert.Equal(t, http.StatusUnauthorized, foreign.Post(ping).StatusCode)
		assert.Equal(t, http.StatusNotFound, bob.At(url).With("Mcp-Session-Id", oldest.SessionID()).Post(ping).StatusCode)
		metadata := mcptest.NewClient(t, strings.TrimSuffix(url, "/mcp")+"/.well-known/oauth-protected-resource/mcp").Get()
		assert.Contains(t, metadata.Text(), g.issuer.URL)
	}
	for _, url := range g.urls {
		g.client("ann").At(url).Session("2025-11-25")
	}
	assert.Equal(t, http.StatusNotFound, oldest.Post(ping).StatusCode)
	assert.Equal(t, http.StatusOK, bob.Post(ping).StatusCode)
}
