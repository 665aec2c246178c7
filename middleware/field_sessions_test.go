package middleware_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/stretchr/testify/assert"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/tracing"
)

// expectNoSession asserts the 404 that makes a client start again, on every request that names the session.
func (c caller) expectNoSession(lastEventID string) {
	c.f.Helper()
	for name, r := range map[string]*mcptest.Response{
		"call":          c.call(work{}),
		"notification":  c.Post(mcptest.Notification("notifications/initialized", "{}")),
		"GET":           c.Get(),
		"DELETE":        c.Do(http.MethodDelete, ""),
		"Last-Event-ID": c.At(c.f.client.URL).With("Mcp-Session-Id", "").Resume(lastEventID),
	} {
		assert.Empty(c.f, c.f.expectRefusal(r, http.StatusNotFound, "session not found", name).ID, name)
	}
}

func TestASessionFromBeforeARestartGets404(t *testing.T) {
	inField(t, withSessions, fieldSetup{}, func(f *field) {
		c := f.connect()
		call := c.call(work{Steps: 1})
		call.Reply()

		restarted := deploy(f.T, f.revision, fieldSetup{})
		c.HTTP = restarted.client.HTTP
		c.expectNoSession(call.LastID)
		for _, id := range []string{"3f2b8c1e-7d4a-4b6e-9c0d-1a2b3c4d5e6f", "NX4JQ2ZLK7"} {
			f.expectRefusal(restarted.client.With("Mcp-Session-Id", id).Post(f.request("1", work{})), http.StatusNotFound, "session not found", "another server's id")
		}
		restarted.connect().works("having started again")
	})
}

// oneSession has room for one session, so that a probe which left one behind would keep the next client out.
var oneSession = fieldSetup{Options: middleware.Options{Core: ssehandler.Options{MaxSessions: 1}}}

func TestAProbeLeavesNothingBehind(t *testing.T) {
	inField(t, withSessions, oneSession, func(f *field) {
		began := time.Now()
		for name, probe := range map[string]struct {
			*mcptest.Response
			status int
		}{
			"discover":              {f.client.Stateless("1", "server/discover", "{}"), http.StatusOK},
			"discover without meta": {f.client.Post(mcptest.Request("1", "server/discover", "{}")), http.StatusBadRequest},
			"ping":                  {f.client.Post(mcptest.Request("1", "ping", "{}")), http.StatusBadRequest},
			"HEAD":                  {f.client.Do(http.MethodHead, ""), http.StatusMethodNotAllowed},
			"HEAD without Accept":   {f.client.With("Accept", "").Do(http.MethodHead, ""), http.StatusMethodNotAllowed},
			"OPTIONS":               {f.client.Do(http.MethodOptions, ""), http.StatusMethodNotAllowed},
		} {
			assert.Equal(f, probe.status, probe.StatusCode, name)
			assert.Empty(f, probe.Header.Get("Mcp-Session-Id"), name)
			probe.Text()
		}
		assert.Zero(f, time.Since(began))
		synctest.Wait()
		assert.Empty(f, slices.Collect(f.sdk.Sessions()))
		f.connect().works("the fallback")
	})
}

// byUser takes tokens of the form "user.serial".
var byUser = auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	user, _, _ := strings.Cut(token, ".")
	return &auth.TokenInfo{UserID: user, Expiration: time.Now().Add(time.Hour)}, nil
}, &auth.RequireBearerTokenOptions{ResourceMetadataURL: fieldRoot + "/metadata"})

func TestASessionFollowsItsUserAndNotTheToken(t *testing.T) {
	inField(t, withSessions, fieldSetup{Options: middleware.Options{Auth: byUser}}, func(f *field) {
		c := f.connectAs(f.client.With("Authorization", "Bearer ada.1"), mcptest.Initialize(f.revision))
		call := c.call(work{Text: "ok", Steps: 1})
		f.expectSteps(call, 1, 1)
		lastID := call.LastID
		call.Reply()

		c.with("Authorization", "Bearer bob.1").expectNoSession(lastID)

		refreshed := c.with("Authorization", "Bearer ada.2")
		refreshed.works("with a refreshed token")
		assert.Equal(f, "ok", f.textOf(refreshed.Resume(lastID).Message()))
		assert.Equal(f, http.StatusNoContent, refreshed.Do(http.MethodDelete, "").StatusCode)
	})
}

func TestOverlappingCallsRunUnderTheTracesOfTheirOwnPOSTs(t *testing.T) {
	provider := sdktrace.NewTracerProvider()
	inField(t, everyGeneration, fieldSetup{Options: middleware.Options{Tracing: tracing.Options{TracerProvider: provider}}}, func(f *field) {
		c := f.connectAs(f.client.With("traceparent", tracedParent("a")), mcptest.Initialize(f.revision))
		slow := c.with("traceparent", tracedParent("1")).call(work{Steps: 1, Pause: 5 * time.Second})
		assert.Equal(f, strings.Repeat("2", 32), f.textOf(c.with("traceparent", tracedParent("2")).call(work{}).Reply()))
		assert.Equal(f, strings.Repeat("1", 32), f.textOf(slow.Reply()))
		for _, none := range []string{"", "malformed"} {
			own := f.textOf(c.with("traceparent", none).call(work{}).Reply())
			assert.NotEqual(f, strings.Repeat(own[:1], 32), own, "a trace of its own")
		}
	})
}
