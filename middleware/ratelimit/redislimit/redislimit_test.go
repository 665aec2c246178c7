package redislimit_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/middleware/ratelimit"
	"github.com/mcpsse/mcpsse/middleware/ratelimit/redislimit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	shared, err := redislimit.New(client, redislimit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	limit, err := ratelimit.New(ratelimit.Options{PerMinute: 120, Shared: shared})
	fmt.Println(limit.Name, err)
	_ = client.Close() // once the stack has shut down
	// Output: ratelimit <nil>
}

func cost(key string, perMinute, burst, n int) ratelimit.Cost {
	return ratelimit.Cost{Key: key, Limit: ratelimit.Limit{PerMinute: perMinute, Burst: burst}, N: n}
}

func taker(t *testing.T, client redis.UniversalClient, prefix string) func(...ratelimit.Cost) time.Duration {
	limiter, err := redislimit.New(client, redislimit.Options{Prefix: prefix})
	require.NoError(t, err)
	return func(costs ...ratelimit.Cost) time.Duration {
		wait, err := limiter.Take(t.Context(), costs)
		require.NoError(t, err)
		return wait
	}
}

func TestAllOrNothingWithTheDocumentedRights(t *testing.T) {
	server := redistest.Start(t)
	admin := server.Client(t)
	require.NoError(t, admin.ACLSetUser(t.Context(), "mcpsse", "on", ">test", "~rate:mcpsse:*", "+evalsha", "+eval", "+time", "+get", "+set", "+del").Err())
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "mcpsse", Password: "test"})
	defer func() { _ = client.Close() }()
	take := taker(t, client, "")

	require.Zero(t, take(cost("empty", 1, 2, 2), cost("half", 1, 2, 1)))
	wait := take(cost("whole", 1, 2, 2), cost("half", 1, 2, 1), cost("empty", 1, 2, 2))
	assert.InDelta(t, 110, wait.Seconds(), 10)
	assert.Zero(t, take(cost("whole", 1, 2, 2), cost("half", 1, 2, 1)), "the refusal has used nothing")
	assert.Positive(t, take(cost("half", 1, 2, 1)))
	assert.Positive(t, admin.TTL(t.Context(), "rate:mcpsse:half").Val())
	assert.Zero(t, taker(t, admin, "other:")(cost("half", 1, 2, 2)))
}

func TestTheWaitIsLongEnough(t *testing.T) {
	take, all := taker(t, redistest.Start(t).Client(t), ""), cost("k", 700, 3, 3)
	require.Zero(t, take(all))
	if wait := take(all); wait > 0 {
		time.Sleep(wait + time.Millisecond)
		assert.Zero(t, take(all))
	}
}

func TestASilentRedisHoldsNoOnePastTheContext(t *testing.T) {
	server := redistest.Start(t)
	limiter, err := redislimit.New(server.Client(t), redislimit.Options{})
	require.NoError(t, err)
	server.Freeze()
	defer server.Thaw()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = limiter.Take(ctx, []ratelimit.Cost{cost("k", 1, 1, 1)})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestANilClientIsRefused(t *testing.T) {
	_, err := redislimit.New(nil, redislimit.Options{})
	assert.ErrorContains(t, err, "client")
}
