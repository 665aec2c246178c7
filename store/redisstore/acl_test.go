package redisstore_test

import (
	"crypto/rand"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/redistest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
	"github.com/mcpsse/mcpsse/store/storetest"
)

// documentedUser returns the words of the deployment page's ACL SETUSER command, for another key prefix.
func documentedUser(t *testing.T, prefix string) (name string, rules []string) {
	page, err := os.ReadFile("../../docs/deployment.md")
	require.NoError(t, err)
	found := regexp.MustCompile(`(?m)^ACL SETUSER (\S+) (.+)$`).FindStringSubmatch(string(page))
	require.NotNil(t, found, "the page has no ACL SETUSER command")
	return found[1] + prefix, strings.Fields(strings.ReplaceAll(found[2], "mcpsse:", prefix+":"))
}

// openAsDocumentedUser creates that user for the prefix in options, and opens a store as it.
func openAsDocumentedUser(t *testing.T, server *redistest.Server, options redisstore.Options) store.Store {
	name, rules := documentedUser(t, options.Prefix)
	require.NoError(t, server.Client(t).ACLSetUser(t.Context(), name, rules...).Err())
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: name, Password: "PASSWORD"})
	t.Cleanup(func() { _ = client.Close() })
	return open(t, client, options)
}

func TestContractUnderTheDocumentedACL(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := server.Client(t)
	t.Run("contract", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T, limits storetest.Limits) (store.Store, store.Store) {
			options := redisstore.Options{Prefix: rand.Text(), MaxStreamBytes: limits.MaxStreamBytes, Retention: limits.Retention}
			return openAsDocumentedUser(t, server, options), openAsDocumentedUser(t, server, options)
		})
	})
	// The log also has the refusals that the store or go-redis would pass over.
	refused, err := admin.ACLLog(t.Context(), 10).Result()
	require.NoError(t, err)
	for _, entry := range refused {
		assert.Fail(t, "Redis refused the user", "%s %s", entry.Reason, entry.Object)
	}
}
