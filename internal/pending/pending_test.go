package pending_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/pending"
)

func TestANotificationIsDoneWhenItsLastHolderLetsGo(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}} {
		done := 0
		ctx, release := pending.Track(t.Context(), func() { done++ })
		holders := []func(){release, pending.Keep(ctx), pending.Keep(context.WithoutCancel(ctx))}
		for _, i := range order {
			assert.Zero(t, done, order)
			holders[i]()
			holders[i]() // a second release counts for nothing
		}
		assert.Equal(t, 1, done, order)
	}
}

func TestKeepDoesNothingForAnUntrackedContext(t *testing.T) {
	assert.NotPanics(t, pending.Keep(t.Context()))
}
