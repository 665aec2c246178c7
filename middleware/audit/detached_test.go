package audit_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/audit"
	"github.com/mcpsse/mcpsse/ssehandler"
)

// detaching runs every call apart. It answers with the given result at once, or without one with the call's own.
func detaching(answer string) middleware.Plugin {
	return middleware.Plugin{Name: "detaching", Wrap: func(next backend.Handler) backend.Handler {
		return backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
			results := make(chan json.RawMessage, 1)
			_, err := backend.Detach(ctx, backend.Detached{Handler: next, Request: req,
				Done: func(_ context.Context, result json.RawMessage, _ *backend.Error) { results <- result }})
			if err != nil || answer != "" {
				return []byte(answer), err
			}
			return <-results, nil
		})
	}}
}

func TestALongCallHasARecordOfItsRequestAndThenOneOfItsEnd(t *testing.T) {
	for kind, task := range map[string]string{"task": fmt.Sprintf("%x", sha256.Sum256([]byte("t1")))[:12], "input_required": ""} {
		s := newScene(t, audit.Options{})
		c := s.serve(middleware.Options{Core: ssehandler.Options{CallTimeout: 500 * time.Millisecond}},
			s.plugin, detaching(`{"resultType":"`+kind+`","taskId":"t1"}`))
		for tool, outcome := range map[string]string{"fine": "ok", "fail": "tool_error", "panic": "error", "block": "timeout"} {
			c.Stateless("1", "tools/call", `{"name":"`+tool+`"}`).Reply()
			first, end := s.expect(tool, kind, http.StatusOK), s.expect(tool, outcome, 0)
			assert.Equal(t, []bool{false, true}, []bool{first.Detached, end.Detached})
			assert.Equal(t, []string{task, task}, []string{first.Task, end.Task})
		}
	}
}

func TestADetachedCallThatAnswersItsOwnRequestHasOneRecord(t *testing.T) {
	s := newScene(t, audit.Options{})
	s.serve(middleware.Options{}, s.plugin, detaching("")).Stateless("1", "tools/call", `{"name":"fail"}`).Reply()
	assert.False(t, s.expect("fail", "tool_error", http.StatusOK).Detached)
}
