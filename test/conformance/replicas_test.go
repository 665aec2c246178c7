package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/store"
)

// twoReplicas returns a client for each of two stacks that share only a store.
func twoReplicas(t *testing.T) (a, b *mcptest.Client) {
	shared, err := store.NewMemory(store.MemoryOptions{})
	require.NoError(t, err)
	replica := func() *mcptest.Client {
		var options middleware.Options
		options.Core.Store = shared
		stack, err := newStack(options)
		require.NoError(t, err)
		server := httptest.NewServer(stack)
		t.Cleanup(func() {
			assert.NoError(t, stack.Shutdown(context.Background()))
			server.Close()
		})
		return mcptest.NewClient(t, server.URL)
	}
	return replica(), replica()
}

func TestAListChangeReachesAListenerOnAnotherReplica(t *testing.T) {
	a, b := twoReplicas(t)
	stream := a.Stateless("1", protocol.MethodListen, `{"notifications":{"toolsListChanged":true,"promptsListChanged":true}}`)
	require.Equal(t, "notifications/subscriptions/acknowledged", stream.Message().Method)
	for tool, method := range map[string]string{
		"test_trigger_tool_change":   protocol.MethodToolsChanged,
		"test_trigger_prompt_change": protocol.MethodPromptsChanged,
	} {
		require.Nil(t, b.Stateless("2", "tools/call", fmt.Sprintf(`{"name":%q}`, tool)).Reply().Error)
		assert.Equal(t, method, stream.Message().Method)
	}
}

func TestRequestStateHoldsOnAnotherReplicaForItsOwnToolOnly(t *testing.T) {
	a, b := twoReplicas(t)
	answer := func(c *mcptest.Client, tool, key, state string) mcptest.Message {
		return c.Stateless("1", "tools/call", fmt.Sprintf(
			`{"name":"test_input_required_result_%s","inputResponses":{%q:{"action":"accept"}},"requestState":%q}`, tool, key, state)).Reply()
	}
	stateOf := func(reply mcptest.Message) string {
		require.Nil(t, reply.Error)
		var result struct{ RequestState string }
		require.NoError(t, json.Unmarshal(reply.Result, &result))
		require.NotEmpty(t, result.RequestState)
		return result.RequestState
	}

	first := stateOf(answer(a, "multi_round", "unasked", ""))
	assert.Equal(t, first, stateOf(answer(b, "multi_round", "step2", first)), "a round cannot be skipped")
	second := stateOf(answer(b, "multi_round", "step1", first))
	assert.Contains(t, string(answer(a, "multi_round", "step2", second).Result), "state-ok")

	for _, refused := range []mcptest.Message{answer(b, "multi_round", "step1", first+"0"), answer(b, "request_state", "confirm", first)} {
		require.NotNil(t, refused.Error)
		assert.EqualValues(t, jsonrpc.CodeInvalidParams, refused.Error.Code)
	}
}
