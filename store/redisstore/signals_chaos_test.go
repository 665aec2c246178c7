//go:build chaos && unix

package redisstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

func TestASilentSubscriptionGivesMissedUntilItIsBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	link, client := newLink(t, s.server.Addr)
	h := hold(t, open(t, client, redisstore.Options{}))

	link.deafSubscribers.Store(true) // new ones too, so it cannot reconnect
	h.expectInTime(store.Missed, time.Now())
	assert.False(t, h.isSignalled())
	h.next(store.Missed)
	assert.False(t, h.isSignalled())

	link.deafSubscribers.Store(false)
	h.awaitSignalled()
	s.append(h.cursor.Stream, store.Batch{Events: events("back")})
	assert.Equal(t, h.cursor.Stream, h.next(store.StreamChanged).Stream)
}
