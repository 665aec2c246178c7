package ssehandler_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// generations has, for each kind of client, a way to send a request and to get the response that answers it.
var generations = map[string]func(c *cluster) func(id, method, params string) *mcptest.Response{
	"streamable": func(c *cluster) func(id, method, params string) *mcptest.Response {
		in := c.a.client.Session(revPriming)
		return func(id, method, params string) *mcptest.Response { return in.Post(mcptest.Request(id, method, params)) }
	},
	"streamable, streams only": func(c *cluster) func(id, method, params string) *mcptest.Response {
		in := c.a.client.With("Accept", "text/event-stream").Session(revPlain)
		return func(id, method, params string) *mcptest.Response { return in.Post(mcptest.Request(id, method, params)) }
	},
	"get-first": func(c *cluster) func(id, method, params string) *mcptest.Response {
		in, stream := c.a.client.GetFirst()
		return func(id, method, params string) *mcptest.Response {
			require.Equal(in.T, http.StatusAccepted, in.At(c.b.url).Post(mcptest.Request(id, method, params)).StatusCode)
			return stream
		}
	},
	"stateless": func(c *cluster) func(id, method, params string) *mcptest.Response { return c.a.client.Stateless },
}

func inEachGeneration(t *testing.T, test func(t *testing.T, c *cluster, call func(id, method, params string) *mcptest.Response)) {
	t.Parallel()
	for name, open := range generations {
		t.Run(name, func(t *testing.T) {
			bubble(t, setup{}, func(t *testing.T, c *cluster) { test(t, c, open(c)) })
		})
	}
}

func TestAnIDComesBackAsItWasSent(t *testing.T) {
	inEachGeneration(t, func(t *testing.T, c *cluster, call func(id, method, params string) *mcptest.Response) {
		for i, id := range []string{
			`0`, `-1`, `9007199254740993`, `123456789012345678901234567890`, `1.0`, `1e3`,
			`""`, `"1"`, `"a\nb"`, `"\u0041"`, `"<é😀>"`, `"ask-0"`,
		} {
			assert.Equal(t, id, string(call(id, "ping", "{}").Reply().ID))
			assert.Equal(t, id, string(c.script.requests("ping")[i].ID))
			failedWith(t, call(id, "fail", `{"code":7}`).Reply(), 7, id, "failed as asked")
		}
	})
}

func TestNotificationsArriveBeforeTheResponse(t *testing.T) {
	inEachGeneration(t, func(t *testing.T, _ *cluster, call func(id, method, params string) *mcptest.Response) {
		r := call("1", "count", `{"n":20}`)
		for i := 1; i <= 20; i++ {
			assert.JSONEq(t, fmt.Sprintf(`{"progress":%d}`, i), string(r.Message().Params))
		}
		assert.Contains(t, string(r.Message().Result), `"counted":20}`)
	})
}

func TestAnAnsweredRequestIsClosed(t *testing.T) {
	inEachGeneration(t, func(t *testing.T, c *cluster, call func(id, method, params string) *mcptest.Response) {
		r, held := call("1", "hold", `{"n":1}`), c.script.held(t)
		assert.ErrorContains(t, held.Notify(t.Context(), "note", json.RawMessage(`[1]`)), "not a JSON object")
		held.release()
		assert.Nil(t, r.Reply().Error)
		receive(t, held.ctx.Done())
		assert.ErrorIs(t, held.Notify(t.Context(), "note", nil), backend.ErrClosed)
		_, err := held.Call(t.Context(), "ping", nil)
		if held.Session != nil {
			assert.ErrorIs(t, err, backend.ErrClosed)
		}
	})
}

func TestTheResponseHasAFormThatTheClientAccepts(t *testing.T) {
	const asJSON, asStream = "application/json", "text/event-stream"
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		for _, test := range []struct{ accept, quick, talkative string }{
			{"application/json, text/event-stream", asJSON, asStream},
			{"*/*", asJSON, asStream},
			{"", asJSON, asStream},
			{"application/json", asJSON, asJSON},
			{"*/*, text/event-stream;q=0", asJSON, asJSON},
			{"text/event-stream", asStream, asStream},
			{"text/*", asStream, asStream},
		} {
			out := c.a.client.With("Accept", test.accept)
			in := out.Session(revPriming)
			check := func(want string, r *mcptest.Response) {
				assert.Equal(t, want, r.Header.Get("Content-Type"), test.accept)
				assert.NotEmpty(t, r.Reply().Result)
			}
			check(test.quick, out.Post(mcptest.Initialize(revPriming)))
			check(test.quick, in.Post(rpc("ping", "")))
			check(test.quick, out.Stateless("1", "ping", "{}"))
			check(test.talkative, in.Post(rpc("count", `{"n":1}`)))
			check(test.talkative, in.Post(rpc("sleep", `{"ms":1000}`)))
			check(test.talkative, out.Stateless("1", "count", `{"n":1}`))
		}
	})
}

func TestAJSONOnlyCallNotifiesOnTheListeningStream(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		assert.JSONEq(t, `{"counted":1}`, string(jsonOnly(in).Post(rpc("count", `{"n":1}`)).Message().Result))
		assert.Equal(t, "notifications/progress", in.Get().Message().Method)
	})
}

func TestAQuickCallAsksTheStoreOnce(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		synctest.Wait()
		methods := make(chan string, 100)
		c.a.store.before(func(method string) error {
			methods <- method
			return nil
		})
		assert.Equal(t, `{"jsonrpc":"2.0","id":1,"result":{}}`, in.Post(rpc("ping", "")).Text())
		synctest.Wait()
		require.Len(t, methods, 1)
		assert.Equal(t, "Touch", <-methods)
	})
}

func TestALargeResultStatesItsLength(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		params := `{"pad":"` + strings.Repeat("x", 64<<10) + `"}`
		r := c.a.client.Session(revPlain).Post(rpc("echo", params))
		want := `{"jsonrpc":"2.0","id":1,"result":` + params + `}`
		assert.EqualValues(t, len(want), r.ContentLength)
		assert.Equal(t, want, r.Text())
	})
}

func TestOverlappingCallsWithOneIDGetTheirOwnResults(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		c.script.on("late", func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
			time.Sleep(time.Second)
			return req.Params, nil
		})
		in := c.a.client.Session(revPriming)
		var awaits []func() *mcptest.Response
		for i, client := range []*mcptest.Client{in, in, jsonOnly(in), jsonOnly(in), in.At(c.b.url)} {
			awaits = append(awaits, inBackground(t, client, rpc("late", fmt.Sprintf(`{"i":%d}`, i))))
		}
		for i, await := range awaits {
			assert.JSONEq(t, fmt.Sprintf(`{"i":%d}`, i), string(await().Reply().Result))
		}
	})
}

func TestTheBackendSeesTheWholeRequest(t *testing.T) {
	type key struct{}
	s := setup{Front: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key{}, `"from the front"`)))
		})
	}}
	bubble(t, s, func(t *testing.T, c *cluster) {
		c.script.on("tools/call", func(ctx context.Context, _ *backend.Request) (json.RawMessage, error) {
			return fmt.Appendf(nil, `{"value":%s}`, ctx.Value(key{})), nil
		})
		in, params := c.a.client.Session(revPlain), `{"name": "add", "_meta": {"progressToken":1}}`
		assert.JSONEq(t, `{"value":"from the front"}`, string(in.With("X-Tenant", "7").Post(rpc("tools/call", params)).Reply().Result))
		req := c.script.requests("tools/call")[0]
		assert.Equal(t, params, string(req.Params))
		assert.Equal(t, "add", req.Name)
		assert.Equal(t, `{"progressToken":1}`, string(req.Meta))
		assert.Equal(t, revPlain, req.Revision)
		assert.Equal(t, "7", req.HTTP.Header.Get("X-Tenant"))
		assert.Equal(t, in.SessionID(), req.Session.ID())
	})
}

func TestAnErrorInASessionHasStatus200(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		refusedWith(t, in.Post(rpc("unknown", "")), 200, -32601, "1", "no such method")
		refusedWith(t, in.Post(rpc("fail", `{"code":-32602}`)), 200, -32602, "1", "failed as asked")
	})
}

func TestANotificationGets202OnceTheBackendHasHandledIt(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPlain)
		c.script.on("note", func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			time.Sleep(time.Second)
			req.Disconnect(0)
			return json.RawMessage(`{"dropped":true}`), req.Notify(ctx, "noted", nil)
		})
		began := time.Now()
		gets202(t, in.Post(mcptest.Notification("note", "{}")))
		assert.Equal(t, time.Second, time.Since(began))
		assert.Nil(t, c.script.requests("note")[0].ID)
		assert.Equal(t, "noted", in.Get().Message().Method)
	})
}

func TestDisconnectingDoesNotCancelInASession(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in := c.a.client.Session(revPriming)
		for _, body := range []string{rpc("hold", ""), mcptest.Notification("hold", "{}")} {
			hangUp := postAndHangUp(t, in, body)
			held := c.script.held(t)
			hangUp()
			time.Sleep(time.Minute)
			assert.NoError(t, held.ctx.Err())
			assert.NoError(t, held.Notify(t.Context(), "note", nil))
			held.release()
		}

		r, held := in.Post(rpc("hold", `{"n":1}`)), c.script.held(t)
		r.Message()
		r.Cut()
		time.Sleep(time.Minute)
		assert.NoError(t, held.ctx.Err())
		held.release()
		assert.JSONEq(t, `{"released":true}`, string(in.Resume(r.LastID).Reply().Result))
	})
}

func TestAGetFirstSessionAnswersOnItsStream(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		stream := c.a.client.Get()
		endpoint := stream.Event().Data
		in := c.b.client.At(strings.TrimSuffix(c.b.url, "/mcp")+endpoint).With("Accept", "text/html")

		gets202(t, in.Post(rpc("server/discover", `{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}`)))
		failedWith(t, stream.Reply(), -32601, "1", "send initialize")
		gets202(t, in.Stateless("2", "server/discover", "{}")) // mcp-go probes with the revision's headers too
		failedWith(t, stream.Reply(), -32601, "2", "send initialize")
		gets202(t, in.Post(rpc("fail", `{"code":7}`)))
		failedWith(t, stream.Reply(), 7, "1", "")
		assert.Equal(t, revGetFirst, c.script.requests("fail")[0].Revision)

		// A script does not read the stream between these.
		gets202(t, in.Post(mcptest.Initialize(revPlain)))
		gets202(t, in.Post(mcptest.Notification("notifications/initialized", "{}")))
		assert.Contains(t, string(stream.Reply().Result), revPlain)
		state := sessionOn(t, c, in).State()
		assert.Equal(t, revPlain, state.Revision)
		assert.True(t, state.Initialized)
		assert.Len(t, c.fired("SessionOpened"), 1)
	})
}

func TestAGetFirstSessionSurvivesAFailedInitialize(t *testing.T) {
	bubble(t, setup{}, func(t *testing.T, c *cluster) {
		in, stream := c.a.client.GetFirst()
		c.script.on("initialize", returning("", &backend.Error{Code: -32602, Message: "no"}))
		gets202(t, in.Post(mcptest.Initialize(revGetFirst)))
		failedWith(t, stream.Reply(), -32602, "0", "no")
		gets202(t, in.Post(mcptest.Notification("notifications/initialized", "{}")))
		assert.False(t, sessionOn(t, c, in).State().Initialized)

		c.script.on("initialize", nil)
		gets202(t, in.Post(mcptest.Initialize(revGetFirst)))
		assert.Nil(t, stream.Reply().Error)
	})
}
