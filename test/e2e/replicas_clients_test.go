package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

const (
	getFirstRevision  = "2024-11-05"
	statelessRevision = "2026-07-28"
)

// connect opens a go-sdk client, which declines every question.
func connect(ctx context.Context, t *testing.T, url, revision string, options mcp.ClientOptions) *mcp.ClientSession {
	httpClient := mcptest.NewClient(t, url).HTTP
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: httpClient}
	if revision == getFirstRevision {
		transport = &mcp.SSEClientTransport{Endpoint: url, HTTPClient: httpClient}
	}
	options.ElicitationHandler = func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "alice", Version: "1"}, &options)
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	require.NoError(t, err)
	t.Cleanup(func() { _ = session.Close() }) // its stream may have ended first
	return session
}

func callTool(ctx context.Context, client *mcp.ClientSession, params *mcp.CallToolParams) (string, error) {
	result, err := client.CallTool(ctx, params)
	if err != nil {
		return "", err
	}
	return result.Content[0].(*mcp.TextContent).Text, nil
}

// user is a go-sdk client behind a round-robin proxy.
type user struct {
	*mcp.ClientSession
	t     *testing.T
	ctx   context.Context
	f     *fleet
	proxy *mcptest.Proxy
	heard chan string // the levels of log messages, and the URIs of updates
}

func forEachGeneration(t *testing.T, test func(t *testing.T, u *user, revision string)) {
	f := newFleet(t)
	for _, revision := range []string{getFirstRevision, "2025-03-26", "2025-06-18", "2025-11-25", statelessRevision} {
		t.Run(revision, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), mcptest.Patience)
			defer cancel()
			u := &user{t: t, ctx: ctx, f: f, proxy: mcptest.NewProxy(t, urls(f.replicas)...), heard: make(chan string, 1024)}
			u.ClientSession = connect(ctx, t, u.proxy.URL, revision, mcp.ClientOptions{
				LoggingMessageHandler:  func(_ context.Context, req *mcp.LoggingMessageRequest) { u.heard <- string(req.Params.Level) }, //nolint:staticcheck // clients still use logging
				ResourceUpdatedHandler: func(_ context.Context, req *mcp.ResourceUpdatedNotificationRequest) { u.heard <- req.Params.URI },
			})
			test(t, u, revision)
			for _, passage := range u.proxy.Passed() {
				assert.Less(t, passage.Status, http.StatusBadRequest)
			}
		})
	}
}

// onEveryReplica repeats a call until each replica has served it. The tool's text ends in its replica's URL.
func (u *user) onEveryReplica(name string, meta mcp.Meta, check func(text string)) {
	for served := map[string]bool{}; len(served) < len(u.f.replicas); {
		text, err := callTool(u.ctx, u.ClientSession, &mcp.CallToolParams{Name: name, Arguments: arguments{}, Meta: meta})
		require.NoError(u.t, err)
		text, url, _ := strings.Cut(text, "http://")
		served[url] = true
		check(text)
	}
}

func (u *user) requireHeard(want ...string) {
	u.t.Helper()
	for _, want := range want {
		select {
		case got := <-u.heard:
			require.Equal(u.t, want, got)
		case <-u.ctx.Done():
			require.FailNow(u.t, "never heard "+want)
		}
	}
}

func TestEveryReplicaKnowsTheClient(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(t *testing.T, u *user, revision string) {
		u.onEveryReplica("whoami", nil, func(text string) { assert.Equal(t, "alice "+revision+" elicits=true at ", text) })
		if revision != statelessRevision { // where a server asks by its result, and no replica waits
			u.onEveryReplica("ask", nil, func(text string) { assert.Equal(t, "decline at ", text) })
		}
	})
}

func TestEveryReplicaKnowsTheLogLevel(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(t *testing.T, u *user, revision string) {
		for _, levels := range [][]string{{"warning", "error"}, {"error"}, {"debug", "warning", "error"}} {
			var meta mcp.Meta
			if revision == statelessRevision {
				meta = mcp.Meta{"io.modelcontextprotocol/logLevel": levels[0]}
			} else {
				require.NoError(t, u.SetLoggingLevel(u.ctx, &mcp.SetLoggingLevelParams{Level: mcp.LoggingLevel(levels[0])})) //nolint:staticcheck // clients still use logging
			}
			u.onEveryReplica("log", meta, func(string) { u.requireHeard(levels...) })
		}
	})
}

func TestEveryReplicaKnowsTheSubscriptions(t *testing.T) {
	t.Parallel()
	forEachGeneration(t, func(t *testing.T, u *user, revision string) {
		const wanted, other = "test://wanted", "test://other"
		broadcast := func(i int, uri string) {
			params := json.RawMessage(fmt.Sprintf(`{"uri":%q}`, uri))
			tell(t, u.f.at(i, u.f.client), "broadcast", arguments{Method: "notifications/resources/updated", Data: params})
		}
		require.NoError(t, u.Subscribe(u.ctx, &mcp.SubscribeParams{URI: wanted}))
		if revision == statelessRevision {
			u.awaitListen()
		}
		for i := range u.f.replicas {
			broadcast(i, other)
			broadcast(i, wanted)
			u.requireHeard(wanted)
		}
		if revision == statelessRevision { // the rest is about what a session keeps
			return
		}

		// A request brings a replica's SDK server up to date. Then each sees the same change.
		u.onEveryReplica("whoami", nil, func(string) {})
		for i := range u.f.replicas {
			tell(t, u.f.at(i, u.f.client), "update", arguments{URI: wanted})
		}
		u.requireHeard(wanted)

		require.NoError(t, u.Unsubscribe(u.ctx, &mcp.UnsubscribeParams{URI: wanted}))
		require.NoError(t, u.Subscribe(u.ctx, &mcp.SubscribeParams{URI: other}))
		for i := range u.f.replicas {
			broadcast(i, wanted)
			broadcast(i, other)
			u.requireHeard(other)
		}
	})
}

// awaitListen waits for the acknowledgement of a subscriptions/listen, which go-sdk's Subscribe does not.
func (u *user) awaitListen() {
	require.Eventually(u.t, func() bool {
		passed := u.proxy.Passed()
		return passed[len(passed)-1].Header.Get("Mcp-Method") == "subscriptions/listen"
	}, mcptest.Patience, tick)
}

// tick is the pause between two looks at something that gives no signal.
const tick = 10 * time.Millisecond
