package tasks_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend"
	kit "github.com/mcpsse/mcpsse/internal/testkit/longcalltest"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/tasks"
	"github.com/mcpsse/mcpsse/store"
)

const subscriptionMeta = `"_meta":{"io.modelcontextprotocol/subscriptionId":1}`

func TestASubscriptionFollowsTheCallersTasksOnAnotherReplica(t *testing.T) {
	kit.OnEachStore(t, func(t *testing.T, open func() store.Store) {
		other := kit.NewServer()
		a, b := serve(t, kit.NewServer(), tasks.Options{Store: open()}), serve(t, other, tasks.Options{Store: open()})
		for _, toolsToo := range []bool{false, true} {
			id, foreign := a.Call("twice").TaskID, a.As("bob").Call("hold").TaskID
			a.Await(id, "input_required")
			stream := b.Open("subscriptions/listen", kit.Params{"notifications": kit.Params{"taskIds": []string{id, foreign, id, "x"}, "toolsListChanged": toolsToo}})
			assert.Contains(t, string(stream.Message().Params), fmt.Sprintf(`"taskIds":[%q]`, id))

			var asked []string
			for task := (kit.Result{}); task.Status != "completed"; {
				m := stream.Message()
				require.Equal(t, "notifications/tasks", m.Method)
				task = kit.Decode(t, m.Params)
				assert.Contains(t, task.Raw, subscriptionMeta)
				for _, question := range task.InputRequests {
					asked = append(asked, question.Params.Message)
					update(a.Client, id, task.Answers())
				}
				if task.Result != nil {
					assert.Equal(t, "first! second!", task.Result.Text())
				}
			}
			assert.Equal(t, []string{"first", "second"}, asked)
			if toolsToo {
				other.AddTool(&mcp.Tool{Name: "new", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
				assert.Equal(t, "notifications/tools/list_changed", stream.Message().Method)
			}
			stream.Cut()
		}
		for _, bad := range []any{"x", make([]string, 101)} {
			assert.Equal(t, -32602, b.Send("subscriptions/listen", kit.Params{"notifications": kit.Params{"taskIds": bad}}).Code)
		}
	})
}

func TestTasksCanBeFollowedBeforeABackendWithoutSubscriptions(t *testing.T) {
	t.Parallel()
	r := kit.Serve(t, backend.HandlerFunc(func(_ context.Context, req *backend.Request) (json.RawMessage, error) {
		if req.Method != "tools/call" {
			return nil, &backend.Error{Code: backend.CodeMethodNotFound, Message: "unknown method"}
		}
		return json.RawMessage(`{"content":[]}`), nil
	}), middleware.Options{}, plugin(t, tasks.Options{}))
	id := r.Call("quick").TaskID
	r.Await(id, "completed")
	stream := r.Open("subscriptions/listen", kit.Params{"notifications": kit.Params{"taskIds": []string{id}}})
	assert.JSONEq(t, fmt.Sprintf(`{"notifications":{"taskIds":[%q]},%s}`, id, subscriptionMeta), string(stream.Message().Params))
	assert.Equal(t, "completed", kit.Decode(t, stream.Message().Params).Status)
	require.NoError(t, r.Stack.SignOut(t.Context(), "ann"))
	assert.Equal(t, "notifications/cancelled", stream.Message().Method)
}
