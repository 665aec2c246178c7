package backend_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/backend"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestHandlerFuncPassesEverythingThrough(t *testing.T) {
	sent := &backend.Request{Params: json.RawMessage(`{"a":1}`)}
	var h backend.Handler = backend.HandlerFunc(func(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
		assert.Same(t, t.Context(), ctx)
		assert.Same(t, sent, req)
		return req.Params, backend.ErrClosed
	})
	result, err := h.Handle(t.Context(), sent)
	assert.Equal(t, sent.Params, result)
	assert.ErrorIs(t, err, backend.ErrClosed)
}

func TestErrorStatesItsMessageAndCode(t *testing.T) {
	assert.EqualError(t, &backend.Error{Code: backend.CodeInvalidParams, Message: "no such tool"}, "no such tool (JSON-RPC error -32602)")
}

func TestErrorHasTheJSONFormOfJSONRPC(t *testing.T) {
	for text, failure := range map[string]backend.Error{
		`{"code":-32601,"message":"no"}`:          {Code: backend.CodeMethodNotFound, Message: "no"},
		`{"code":-32603,"message":"","data":[1]}`: {Code: backend.CodeInternalError, Data: json.RawMessage(`[1]`)},
	} {
		encoded, err := json.Marshal(failure)
		require.NoError(t, err)
		assert.JSONEq(t, text, string(encoded))

		var decoded backend.Error
		require.NoError(t, json.Unmarshal([]byte(text), &decoded))
		assert.Equal(t, failure, decoded)
	}
}
