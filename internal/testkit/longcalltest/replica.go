package longcalltest

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// Replica is a stack on loopback, and a client of it that is the user "ann" and is [Declaring].
type Replica struct {
	Client
	Stack *middleware.Stack
}

// Serve starts a replica, which takes the Authorization header for the caller's name.
func Serve(t testing.TB, b backend.Handler, options middleware.Options, plugins ...middleware.Plugin) Replica {
	options.Logger = slog.New(slog.DiscardHandler)
	options.Auth = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if user := r.Header.Get("Authorization"); user != "" {
				r = r.WithContext(backend.WithCaller(r.Context(), &backend.Caller{ID: user}))
			}
			next.ServeHTTP(w, r)
		})
	}
	stack, err := middleware.New(b, options, middleware.Use(plugins...))
	require.NoError(t, err)
	web := httptest.NewServer(stack)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
		defer cancel()
		_ = stack.Shutdown(ctx) // it aborts the calls that a test has left waiting
		web.Close()
	})
	return Replica{Client{mcptest.NewClient(t, web.URL), Declaring}.As("ann"), stack}
}

// Memory returns a new memory store.
func Memory(t testing.TB) *store.Memory {
	memory, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	return memory
}

// Connect returns a store on a Redis, and its client. Closing that cuts a replica off as its death would.
func Connect(t testing.TB, server *redistest.Server) (store.Store, *redis.Client) {
	options, err := redis.ParseURL(server.URL())
	require.NoError(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() }) // a test may have closed it
	s, err := redisstore.New(t.Context(), client, redisstore.Options{Prefix: "calls"})
	require.NoError(t, err)
	return s, client
}

// OnEachStore runs a test on the memory store and on Redis. Each call of open gives a replica's view of the same store.
func OnEachStore(t *testing.T, test func(t *testing.T, open func() store.Store)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		memory := Memory(t)
		test(t, func() store.Store { return memory })
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		server := redistest.Start(t)
		test(t, func() store.Store {
			s, _ := Connect(t, server)
			return s
		})
	})
}

// Receive returns the next value of a channel, and fails the test if none comes.
func Receive(t testing.TB, c <-chan string) string {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(mcptest.Patience):
		require.FailNow(t, "nothing came")
		return ""
	}
}
