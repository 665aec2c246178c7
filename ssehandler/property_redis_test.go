package ssehandler_test

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
	"github.com/mcpsse/mcpsse/store/storetest"
)

func TestEachEventArrivesOnceAndInOrderOrIsReportedLostOnRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	checkDelivery(t, func(t *testing.T, limits storetest.Limits) (a, b store.Store) {
		options := redisstore.Options{Prefix: rand.Text(), MaxStreamBytes: limits.MaxStreamBytes, Retention: limits.Retention}
		open := func() store.Store {
			s, err := redisstore.New(t.Context(), server.Client(t), options)
			require.NoError(t, err)
			return s
		}
		return open(), open()
	})
}
