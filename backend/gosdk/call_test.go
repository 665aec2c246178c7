package gosdk_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/middleware"
)

func TestClientsListAndCallTools(t *testing.T) {
	type sum struct {
		Terms []int `json:"terms"`
	}
	type total struct {
		Total int `json:"total"`
	}
	behindBoth(t, generations, func(s *scene) {
		server := newServer(&mcp.ServerOptions{Instructions: "add up"})
		mcp.AddTool(server, &mcp.Tool{Name: "add"}, func(_ context.Context, _ *mcp.CallToolRequest, in sum) (*mcp.CallToolResult, total, error) {
			return nil, total{in.Terms[0] + in.Terms[1]}, nil
		})
		session := s.connect(server, nil)
		assert.Equal(s, s.revision, session.InitializeResult().ProtocolVersion)
		assert.Equal(s, "add up", session.InitializeResult().Instructions)

		list, err := session.ListTools(patient(s.T), nil)
		require.NoError(s, err)
		require.Len(s, list.Tools, 2)
		assert.Equal(s, "add", list.Tools[0].Name)

		result, err := session.CallTool(patient(s.T), &mcp.CallToolParams{Name: "add", Arguments: sum{[]int{2, 3}}})
		require.NoError(s, err)
		assert.JSONEq(s, `{"total":5}`, result.Content[0].(*mcp.TextContent).Text)
	})
}

func TestErrorsKeepTheirCodeAndData(t *testing.T) {
	coded := &jsonrpc.Error{Code: 4711, Message: "no funds", Data: json.RawMessage(`{"missing":3}`)}
	cases := map[string]struct {
		err  error
		want *jsonrpc.Error
	}{
		"coded":   {coded, coded},
		"wrapped": {fmt.Errorf("the bank: %w", coded), &jsonrpc.Error{Code: 4711, Message: "the bank: no funds"}},
		"plain":   {errors.New("broken"), &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "broken"}},
		"unknown": {nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: `unknown tool "unknown"`}},
	}
	behindBoth(t, generations, func(s *scene) {
		server := newServer(nil)
		for name, c := range cases {
			if c.err != nil {
				addTool(server, name, func(context.Context, *mcp.CallToolRequest) (string, error) { return "", c.err })
			}
		}
		session := s.connect(server, nil)
		for name, c := range cases {
			_, err := session.CallTool(patient(s.T), &mcp.CallToolParams{Name: name})
			got, _ := errors.AsType[*jsonrpc.Error](err)
			assert.Equal(s, c.want, got, name)
		}
		assert.Equal(s, "hello", s.call(session, "hello"))
	})
}

func TestCancellingACallEndsTheToolsContext(t *testing.T) {
	behindBoth(t, generations, func(s *scene) {
		ctx, cancel := context.WithCancel(patient(s.T))
		defer cancel()
		ended := make(chan error, 1)
		server := newServer(nil)
		addTool(server, "wait", func(ctx context.Context, _ *mcp.CallToolRequest) (string, error) {
			cancel()
			<-ctx.Done()
			ended <- ctx.Err()
			return "", ctx.Err()
		})
		session := s.connect(server, nil)
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "wait"})
		require.ErrorIs(s, err, context.Canceled)
		require.ErrorIs(s, receive(s, ended), context.Canceled)
		assert.Equal(s, "hello", s.call(session, "hello"))
	})
}

// The SDK holds requests back while a notification's handler runs.
func TestACallThatIsCancelledWhileItWaitsNeverRuns(t *testing.T) {
	proceed := make(chan struct{})
	var ran atomic.Bool
	server := newServer(&mcp.ServerOptions{InitializedHandler: func(context.Context, *mcp.InitializedRequest) { <-proceed }})
	addTool(server, "erase", func(context.Context, *mcp.CallToolRequest) (string, error) {
		ran.Store(true)
		return "erased", nil
	})
	e := serve(t, gosdk.New(server), middleware.Options{})
	client, stream := mcptest.NewClient(t, e.url).GetFirst()
	client.Post(mcptest.Initialize(httpSSE))
	stream.Reply()
	client.Post(mcptest.Notification("notifications/initialized", "{}"))

	// The SDK knows the second by another id, so only the adapter can tell that it is cancelled.
	for range 2 {
		client.Post(callOf("1", "erase"))
	}
	for range 2 {
		client.Post(mcptest.Notification("notifications/cancelled", `{"requestId":1}`))
	}
	close(proceed)
	require.NoError(t, e.Shutdown(patient(t)))
	assert.False(t, ran.Load())
}

func TestCallsWithEqualIDsRunAtOnceAndKeepTheirOwnAnswers(t *testing.T) {
	const calls = 4
	proceed := make(chan struct{})
	server := newServer(nil)
	addTool(server, "echo", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
		text := req.Extra.Header.Get("X-Text")
		err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: text})
		<-proceed
		return text, err
	})
	client := wire(t, server).Session(streamable)
	var responses []*mcptest.Response
	for i, id := range [calls]string{`7`, `"mcpsse-1"`, `7`, `7`} {
		r := client.With("X-Text", fmt.Sprint("text", i)).Post(callOf(id, "echo"))
		assert.Contains(t, string(r.Message().Params), fmt.Sprint("text", i))
		responses = append(responses, r)
	}
	close(proceed)
	for i, r := range responses {
		assert.Equal(t, fmt.Sprint("text", i), textOf(t, r))
	}
}

func TestHugeAndOddIDsComeBackAsTheyWereSent(t *testing.T) {
	client := wire(t, newServer(nil))
	session := client.Session(streamable)
	for _, id := range []string{
		`0`, `-1`, `9007199254740993`, `9223372036854775807`, `123456789012345678901234567890`,
		`1.0`, `1e2`, `""`, `"7"`, `"\u00e9\n\""`,
	} {
		for _, r := range []*mcptest.Response{session.Post(callOf(id, "hello")), client.Stateless(id, "tools/call", `{"name":"hello"}`)} {
			reply := r.Reply()
			assert.Nil(t, reply.Error, id)
			assert.Equal(t, id, string(reply.ID))
		}
	}
}

func TestAToolSeesTheClientsID(t *testing.T) {
	behindBoth(t, []string{streamable}, func(s *scene) {
		server := newServer(nil)
		addTool(server, "id", func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
			return fmt.Sprintf("%#v", req.ID.Raw()), nil
		})
		client := mcptest.NewClient(s, s.serve(server)).Session(streamable)
		for _, id := range []string{`9007199254740993`, `"seven"`} {
			assert.Equal(s, id, textOf(s, client.Post(callOf(id, "id"))))
		}
	})
}

func TestACallBeforeInitializeIsRefusedAndTheSessionGoesOn(t *testing.T) {
	client, stream := wire(t, newServer(nil)).GetFirst()
	client.Post(callOf("1", "hello"))
	refusal := stream.Reply().Error
	require.NotNil(t, refusal)
	assert.Equal(t, jsonrpc.CodeInvalidRequest, refusal.Code)

	client.Post(mcptest.Initialize(httpSSE))
	require.Nil(t, stream.Reply().Error)
	client.Post(callOf("2", "hello"))
	assert.Equal(t, "hello", textOf(t, stream))
}

func TestANotificationWithoutASessionIsHandledBeforeItIsAccepted(t *testing.T) {
	var heard atomic.Int32
	client := wire(t, newServer(&mcp.ServerOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationServerRequest) { heard.Add(1) },
	})).With("Mcp-Protocol-Version", stateless, "Mcp-Method", "notifications/progress")
	for i := range 20 {
		r := client.Post(mcptest.Notification("notifications/progress", `{"progressToken":1,"progress":1}`))
		require.Equal(t, http.StatusAccepted, r.StatusCode)
		require.EqualValues(t, i+1, heard.Load())
	}
}
