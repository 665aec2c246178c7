package ratelimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/ratelimit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func plugin(t testing.TB, options ratelimit.Options) middleware.Plugin {
	limit, err := ratelimit.New(options)
	require.NoError(t, err)
	return limit
}

// alone returns the plugin before a handler that answers 200.
func alone(t testing.TB, options ratelimit.Options) http.Handler {
	return plugin(t, options).Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

// calls returns a call of one tool, or a batch for several.
func calls(tools ...string) string {
	messages := make([]string, len(tools))
	for i, tool := range tools {
		messages[i] = mcptest.Request(strconv.Itoa(i+1), "tools/call", `{"name":"`+tool+`"}`)
	}
	if len(messages) == 1 {
		return messages[0]
	}
	return "[" + strings.Join(messages, ",") + "]"
}

func request(user, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	return r.WithContext(backend.WithCaller(r.Context(), &backend.Caller{ID: user}))
}

func post(h http.Handler, user, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, request(user, body))
	return w
}

func TestTheBurstIsAMinutesAllowanceAndRetryAfterIsTrue(t *testing.T) {
	for perMinute, want := range map[int]int{1: 60, 3: 20, 7: 9, 60: 1, 120: 1} {
		synctest.Test(t, func(t *testing.T) {
			h := alone(t, ratelimit.Options{PerMinute: perMinute})
			for range perMinute {
				require.Equal(t, 200, post(h, "ann", calls("a")).Code)
			}
			w := post(h, "ann", calls("a"))
			require.Equal(t, 429, w.Code)
			assert.Equal(t, strconv.Itoa(want), w.Header().Get("Retry-After"))
			assert.Equal(t, 200, post(h, "bob", calls("a")).Code)
			time.Sleep(time.Duration(want-1) * time.Second)
			assert.Equal(t, 429, post(h, "ann", calls("a")).Code)
			time.Sleep(time.Second)
			assert.Equal(t, 200, post(h, "ann", calls("a")).Code)
		})
	}
}

func TestABatchIsAdmittedWholeOrUsesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := alone(t, ratelimit.Options{PerMinute: 6, Burst: 3, Tools: map[string]ratelimit.Limit{"slow": {PerMinute: 1}}})
		w := post(h, "ann", calls("a", "b", "c", "d"))
		assert.Equal(t, 413, w.Code)
		assert.Contains(t, w.Body.String(), "4 calls, more than the rate limit's burst of 3")
		assert.Empty(t, w.Header().Get("Retry-After"))

		assert.Equal(t, 200, post(h, "ann", calls("a", "slow")).Code)
		assert.Equal(t, "10", post(h, "ann", calls("a", "b", "c")).Header().Get("Retry-After"))
		assert.Equal(t, "60", post(h, "ann", calls("a", "slow")).Header().Get("Retry-After"))
		assert.Equal(t, "60", post(h, "ann", calls("slow", "a", "b", "c")).Header().Get("Retry-After"))
		assert.Equal(t, 200, post(h, "ann", calls("a", "b")).Code)
		assert.Equal(t, 429, post(h, "ann", calls("made-up")).Code)
		assert.Equal(t, 200, post(h, "bob", calls("slow")).Code)
	})
}

func TestOnlyTheChosenMethodsCount(t *testing.T) {
	h := alone(t, ratelimit.Options{PerMinute: 1, Methods: []string{"prompts/get"}, Tools: map[string]ratelimit.Limit{"slow": {PerMinute: 1}}})
	for _, want := range []int{200, 429} {
		assert.Equal(t, 200, post(h, "ann", calls("a")).Code)
		assert.Equal(t, want, post(h, "ann", mcptest.Request("1", "prompts/get", `{"name":"slow"}`)).Code)
		assert.Equal(t, want, post(h, "ann", calls("slow")).Code)
	}
}

func TestConcurrentCallsGetExactlyTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := alone(t, ratelimit.Options{})
		var admitted atomic.Int32
		var wg sync.WaitGroup
		for range 300 {
			wg.Go(func() {
				if post(h, "ann", calls("a")).Code == http.StatusOK {
					admitted.Add(1)
				}
			})
		}
		wg.Wait()
		assert.EqualValues(t, 120, admitted.Load())
	})
}

func TestAnonymousCallersCountByAddress(t *testing.T) {
	type client struct{ peer, forwarded string }
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	for name, c := range map[string]struct {
		proxies []netip.Prefix
		a, b    client
		same    bool
	}{
		"ports":              {nil, client{"192.0.2.1:1", ""}, client{"192.0.2.1", ""}, true},
		"hosts":              {nil, client{"192.0.2.1:1", ""}, client{"192.0.2.2:1", ""}, false},
		"mapped":             {nil, client{"192.0.2.1:1", ""}, client{"[::ffff:192.0.2.1]:1", ""}, true},
		"one /64":            {nil, client{"[2001:db8::1]:1", ""}, client{"[2001:db8::f:2%eth0]:1", ""}, true},
		"two /64":            {nil, client{"[2001:db8::1]:1", ""}, client{"[2001:db8:0:1::1]:1", ""}, false},
		"header by default":  {nil, client{"10.0.0.1:1", "192.0.2.1"}, client{"10.0.0.1:1", "192.0.2.2"}, true},
		"untrusted peer":     {proxies, client{"192.0.2.9:1", "192.0.2.1"}, client{"192.0.2.9:1", "192.0.2.2"}, true},
		"trusted peer":       {proxies, client{"10.0.0.1:1", "192.0.2.1"}, client{"10.0.0.1:1", "192.0.2.2"}, false},
		"Unix socket":        {proxies, client{"@", "192.0.2.1"}, client{"@", "192.0.2.2"}, false},
		"the client's entry": {proxies, client{"10.0.0.1:1", "192.0.2.1"}, client{"10.0.0.2:1", "192.0.2.7, 192.0.2.1:55, 10.0.0.3"}, true},
		"brackets":           {proxies, client{"10.0.0.1:1", "[2001:db8::1]"}, client{"10.0.0.2:1", "2001:db8::2"}, true},
		"no address":         {proxies, client{"10.0.0.1:1", "192.0.2.1, unknown"}, client{"10.0.0.1:1", ""}, true},
	} {
		h := alone(t, ratelimit.Options{PerMinute: 1, TrustedProxies: c.proxies})
		var w *httptest.ResponseRecorder
		for _, from := range []client{c.a, c.b} {
			r := request("", calls("a"))
			r.RemoteAddr, w = from.peer, httptest.NewRecorder()
			r.Header.Set("X-Forwarded-For", from.forwarded)
			h.ServeHTTP(w, r)
		}
		assert.Equal(t, c.same, w.Code == http.StatusTooManyRequests, name)
	}
}

func TestAFloodGivesNoOneANewAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := alone(t, ratelimit.Options{PerMinute: 1, MaxBuckets: 4})
		require.Equal(t, 200, post(h, "ann", calls("a")).Code)
		for i := range 3 {
			require.Equal(t, 200, post(h, fmt.Sprint("early", i), calls("a")).Code)
		}
		time.Sleep(30 * time.Second)
		require.Equal(t, 200, post(h, "late", calls("a")).Code, "there is no room, so it gets a shared bucket")
		for i := range 1000 {
			post(h, fmt.Sprint("flood", i), calls("a"))
			require.Equal(t, 429, post(h, "ann", calls(fmt.Sprint("tool", i))).Code)
		}
		time.Sleep(30 * time.Second)
		assert.Equal(t, "30", post(h, "late", calls("a")).Header().Get("Retry-After"), "its own bucket starts where the shared one was")
		time.Sleep(30 * time.Second)
		assert.Equal(t, 200, post(h, "late", calls("a")).Code)
	})
}

func TestTheErrorNamesTheBadOption(t *testing.T) {
	for want, options := range map[string]ratelimit.Options{
		"PerMinute": {PerMinute: -1}, "Burst": {Burst: -1}, "MaxBuckets": {MaxBuckets: -1}, "SharedTimeout": {SharedTimeout: -1},
		`Tools["a"]`:       {Tools: map[string]ratelimit.Limit{"a": {}}},
		`Tools["a"].Burst`: {Tools: map[string]ratelimit.Limit{"a": {PerMinute: 1, Burst: -1}}},
		"Methods":          {Methods: []string{"notifications/cancelled"}},
		"TrustedProxies":   {TrustedProxies: make([]netip.Prefix, 1)},
	} {
		_, err := ratelimit.New(options)
		assert.ErrorContains(t, err, "option "+want)
	}
}

func BenchmarkAdmittedCall(b *testing.B) {
	h := alone(b, ratelimit.Options{PerMinute: 1 << 30})
	r, w := request("ann", calls("a")), httptest.NewRecorder()
	_, ok := middleware.Messages(w, r) // as the plugin headers has in a stack
	require.True(b, ok)
	b.ReportAllocs()
	for b.Loop() {
		h.ServeHTTP(w, r)
	}
	require.Equal(b, 200, w.Code)
}
