package ssehandler_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// placeholderData is what a client that may not get empty data gets in its place.
var placeholderData = mcptest.Notification("notifications/cancelled", `{"requestId":"none"}`)

func placeholderBlock(id string) string {
	return "id: " + id + "\nevent: message\ndata: " + placeholderData + "\n\n"
}

func TestAResumedConnectionThatWouldEndWithoutAnIDRepeatsTheLast(t *testing.T) {
	t.Parallel()
	simulate(t, setup{}, func(t *testing.T, c *cluster) {
		session := c.a.client.Session(revPlain)
		stream := pastFirstMessage(session.Post(rpc("hold", `{"n":1}`)))
		stream.Cut()
		id, elsewhere := stream.LastID, session.At(c.b.url)

		stream = elsewhere.Resume(id)
		assert.Equal(t, openBlock, stream.Block().Raw)
		session.Post(mcptest.Notification("notifications/cancelled", `{"requestId":1}`))
		assert.Equal(t, placeholderBlock(id), stream.Block().Raw)
		streamEnds(t, stream)
		assert.Equal(t, http.StatusNoContent, elsewhere.Resume(stream.LastID).StatusCode)

		c.b.store.fail()
		assert.Equal(t, sentAway+placeholderBlock(id)+retryBlock, afterTheWait(t, elsewhere.Resume(id)))
	})
}
