package stream

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnIdleStreamReadsRarelyOnlyIfItsSessionLivesLong(t *testing.T) {
	config := &Config{IdlePoll: time.Minute, SessionTTL: 2 * time.Hour}
	assert.Equal(t, 10*time.Minute, config.idlePoll(true))
	assert.Equal(t, time.Minute, config.idlePoll(false))
	config.SessionTTL = 2 * time.Minute
	assert.Equal(t, time.Minute, config.idlePoll(true))
}
