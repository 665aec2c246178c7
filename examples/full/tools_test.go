package main

import (
	"context"
	"math"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
)

func TestCountRefusesAnIntervalThatADurationCannotHold(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	countEvery := func(interval int64) error {
		_, _, err := count(ctx, &mcp.CallToolRequest{Params: &mcp.CallToolParamsRaw{}}, countArgs{N: 1, IntervalMS: interval})
		return err
	}
	assert.ErrorIs(t, countEvery(9_223_372_036_854), context.Canceled, "the longest interval is waited for")
	assert.ErrorContains(t, countEvery(9_223_372_036_855), "interval_ms must be at most 9223372036854")
	assert.ErrorContains(t, countEvery(math.MaxInt64), "interval_ms must be at most 9223372036854")
}
