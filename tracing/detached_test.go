package tracing_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpsse/mcpsse/backend"
)

func TestADetachedCallIsAChildOfItsRequestAndNoSecondOperation(t *testing.T) {
	for errorType, end := range map[string]backend.DetachedInfo{
		"":           {Result: []byte(`{}`)},
		"tool_error": {Result: []byte(`{"isError":true}`)},
		"-31408":     {Failure: &backend.Error{Code: -31408}},
		"cancelled":  {Failure: &backend.Error{Code: -32603}, Cancelled: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRecorder(t)
			end.Request, end.Duration = request("tools/call", "slow"), time.Minute
			ctx := r.handle(t.Context(), end.Request)
			time.Sleep(end.Duration)
			r.instruments().Hooks.DetachedEnded(ctx, end)

			span := r.span("detached tools/call slow")
			assert.Equal(t, r.span("tools/call slow").SpanContext, span.Parent)
			assert.Equal(t, trace.SpanKindInternal, span.SpanKind)
			assert.Equal(t, time.Minute, span.EndTime.Sub(span.StartTime))
			assert.Equal(t, map[string]int64{errorType: 1}, r.totals("mcpsse.detached.duration", "error.type"))
			assert.Equal(t, map[string]int64{"": 1}, r.totals(serverDuration, "error.type"))
		})
	}
}

func TestAResultThatIsNotTheEndOfItsCallIsMarked(t *testing.T) {
	r := newRecorder(t)
	for _, result := range []string{`{"resultType":"task"}`, `{"resultType":"input_required"}`, `{"resultType":"complete","status":"input_required"}`} {
		_, err := r.instruments().Wrap(returning(result, nil)).Handle(t.Context(), request("tools/call", "slow"))
		require.NoError(t, err)
	}
	assert.Equal(t, map[string]int64{"task": 1, "input_required": 1, "": 1}, r.totals(serverDuration, "mcpsse.result.type"))
}
