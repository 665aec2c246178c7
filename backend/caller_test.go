package backend_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/backend"
)

func TestAContextCarriesItsLatestCaller(t *testing.T) {
	assert.Nil(t, backend.CallerFrom(t.Context()))
	first, second := &backend.Caller{ID: "first"}, &backend.Caller{ID: "second"}
	ctx := backend.WithCaller(t.Context(), first)
	assert.Same(t, first, backend.CallerFrom(context.WithoutCancel(ctx)))
	assert.Same(t, second, backend.CallerFrom(backend.WithCaller(ctx, second)))
}
