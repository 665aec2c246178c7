package observe

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

func TestAHookThatPanicsSparesTheOthers(t *testing.T) {
	var log strings.Builder
	called := false
	o := New(slog.New(slog.NewTextHandler(&log, nil)), []backend.Hooks{
		{StreamOpened: func(context.Context, backend.StreamInfo) { panic("broken hook") }},
		{},
		{StreamOpened: func(context.Context, backend.StreamInfo) { called = true }},
	}, false)
	o.StreamOpened(t.Context(), backend.StreamInfo{})
	assert.True(t, called)
	assert.Contains(t, log.String(), "broken hook")
}

func TestAnOutageIsLoggedOnceInAWhileAndWithoutSessionIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		o := New(slog.New(slog.NewTextHandler(&log, nil)), nil, false)
		id := protocol.NewSessionID("mcp", time.Now())
		for range 100 {
			o.StoreFailed(errors.New("no answer for key " + id))
			time.Sleep(storeLogInterval / 50)
		}
		assert.Equal(t, 2, strings.Count(log.String(), "no answer for key "+protocol.Digest(id)))
		assert.NotContains(t, log.String(), id)
	})
}
