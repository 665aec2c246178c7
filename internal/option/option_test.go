package option_test

import (
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/option"
)

func TestOnlyZeroTakesTheDefault(t *testing.T) {
	for value, want := range map[int]int{0: 5, 1: 1, 9: 9} {
		assert.NoError(t, option.Positive("Size", &value, 5))
		assert.Equal(t, want, value)
	}
}

func TestValueOutOfRangeIsNamed(t *testing.T) {
	wait := -time.Second
	assert.EqualError(t, option.Positive("Wait", &wait, time.Minute), "option Wait is -1s: use a positive value, or zero for the default of 1m0s")
	assert.NoError(t, option.AtMost("Size", 5, 5))
	assert.EqualError(t, option.AtMost("Size", 6, 5), "option Size is 6: the most is 5")
}

func TestNilLoggerIsTheDefaultOne(t *testing.T) {
	own := slog.New(slog.DiscardHandler)
	assert.Same(t, own, option.Logger(own))
	assert.Same(t, slog.Default(), option.Logger(nil))
}

func TestStreamLimitsHaveDefaultsAndNameEachFault(t *testing.T) {
	size, retention := 0, time.Duration(0)
	assert.NoError(t, option.StreamLimits(&size, &retention))
	assert.Equal(t, 8<<20, size)
	assert.Equal(t, 5*time.Minute, retention)

	size, retention = -1, -1
	err := option.StreamLimits(&size, &retention)
	assert.ErrorContains(t, err, "MaxStreamBytes")
	assert.ErrorContains(t, err, "Retention")
}

func TestTheDefaultBoundOfASessionHoldsFourStreams(t *testing.T) {
	for stream, want := range map[int]int{1: 32 << 20, 8 << 20: 32 << 20, 64 << 20: 256 << 20, math.MaxInt: math.MaxInt - 3} {
		session := 0
		assert.NoError(t, option.SessionBytes(&session, stream))
		assert.Equal(t, want, session)
	}
}
