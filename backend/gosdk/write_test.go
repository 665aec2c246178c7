//nolint:staticcheck // 2026-07-28 deprecates roots, sampling and logging, which servers still use
package gosdk_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func question() *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: "sure?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
}

func declining() *mcp.ClientOptions {
	return &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}}
}

func progressTo(heard chan<- float64) *mcp.ClientOptions {
	return &mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
		heard <- req.Params.Progress
	}}
}

func progress(n float64) *mcp.ProgressNotificationParams {
	return &mcp.ProgressNotificationParams{ProgressToken: "token", Progress: n}
}

func TestProgressArrivesInOrder(t *testing.T) {
	behindBoth(t, generations, func(s *scene) {
		server := newServer(nil)
		addTool(server, "count", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
			return "counted", errors.Join(req.Session.NotifyProgress(ctx, progress(1)), req.Session.NotifyProgress(ctx, progress(2)))
		})
		heard := make(chan float64, 2)
		assert.Equal(s, "counted", s.call(s.connect(server, progressTo(heard)), "count"))
		assert.Equal(s, []float64{1, 2}, []float64{receive(s, heard), receive(s, heard)})
	})
}

func TestProgressArrivesThoughTheToolDropsItsContext(t *testing.T) {
	behindStack(t, generations, func(s *scene) {
		server := newServer(nil)
		addTool(server, "count", func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
			return "counted", req.Session.NotifyProgress(context.Background(), progress(1))
		})
		heard := make(chan float64, 1)
		s.call(s.connect(server, progressTo(heard)), "count")
		assert.EqualValues(s, 1, receive(s, heard))
	})
}

func TestWorkThatOutlivesItsCallReachesOnlyAnSSEClient(t *testing.T) {
	behindBoth(t, generations, func(s *scene) {
		later := make(chan func() error, 1)
		server := newServer(nil)
		addTool(server, "start", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
			later <- func() error { return req.Session.NotifyProgress(context.WithoutCancel(ctx), progress(1)) }
			return "started", nil
		})
		heard := make(chan float64, 1)
		session := s.connect(server, progressTo(heard))
		s.call(session, "start")
		if err := receive(s, later)(); s.revision == httpSSE {
			require.NoError(s, err)
			assert.EqualValues(s, 1, receive(s, heard))
		} else {
			require.Error(s, err)
		}
		assert.Equal(s, "hello", s.call(session, "hello"))
	})
}

func TestAToolElicitsSamplesAndListsRoots(t *testing.T) {
	behindBoth(t, withSessions, func(s *scene) {
		server := newServer(nil)
		addTool(server, "ask", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
			answer, elicitErr := req.Session.Elicit(ctx, question())
			sample, sampleErr := req.Session.CreateMessage(ctx, &mcp.CreateMessageParams{MaxTokens: 1})
			roots, rootsErr := req.Session.ListRoots(ctx, nil)
			if err := errors.Join(elicitErr, sampleErr, rootsErr); err != nil {
				return "", err
			}
			return answer.Action + " " + sample.Model + " " + roots.Roots[0].URI, nil
		})
		options := declining()
		options.CreateMessageHandler = func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Model: "tiny", Role: "assistant", Content: &mcp.TextContent{Text: "hi"}}, nil
		}
		client := newClient(options)
		client.AddRoots(&mcp.Root{URI: "file:///project"})
		assert.Equal(s, "decline tiny file:///project", s.call(s.dial(s.serve(server), client), "ask"))
	})
}

func TestInputRequestsAreAnsweredInEveryGeneration(t *testing.T) {
	behindBoth(t, generations, func(s *scene) {
		server := newServer(nil)
		server.AddTool(&mcp.Tool{Name: "confirm", InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if answer, ok := req.Params.InputResponses["sure"].(*mcp.ElicitResult); ok {
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer.Action}}}, nil
				}
				return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"sure": question()}}, nil
			})
		assert.Equal(s, "decline", s.call(s.connect(server, declining()), "confirm"))
	})
}

func TestAToolWithoutASessionCannotCallTheClient(t *testing.T) {
	behindBoth(t, []string{stateless}, func(s *scene) {
		server := newServer(nil)
		addTool(server, "ping", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
			assert.Error(s, req.Session.Ping(ctx, nil))
			return "still here", nil
		})
		assert.Equal(s, "still here", s.call(s.connect(server, nil), "ping"))
	})
}

func TestAClientsErrorReachesTheToolWithCodeAndData(t *testing.T) {
	refusal := &jsonrpc.Error{Code: 42, Message: "not now", Data: json.RawMessage(`{"until":"noon"}`)}
	behindBoth(t, withSessions, func(s *scene) {
		server := newServer(nil)
		addTool(server, "ask", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
			_, err := req.Session.Elicit(ctx, question())
			got, _ := errors.AsType[*jsonrpc.Error](err)
			assert.Equal(s, refusal, got)
			return "asked", nil
		})
		s.call(s.connect(server, &mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) { return nil, refusal },
		}), "ask")
	})
}

func TestAToolThatStopsWaitingWithdrawsItsQuestion(t *testing.T) {
	behindBoth(t, withSessions, func(s *scene) {
		giveUp, withdrawn := make(chan func(), 1), make(chan struct{})
		server := newServer(nil)
		addTool(server, "ask", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
			ctx, cancel := context.WithCancel(ctx)
			giveUp <- cancel
			_, err := req.Session.Elicit(ctx, question())
			<-withdrawn
			return err.Error(), nil
		})
		session := s.connect(server, &mcp.ClientOptions{
			ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				(<-giveUp)()
				<-ctx.Done()
				close(withdrawn)
				return nil, ctx.Err()
			},
		})
		assert.Equal(s, "context canceled", s.call(session, "ask"))
	})
}

func TestLogsBelowTheClientsLevelAreLeftOut(t *testing.T) {
	behindBoth(t, generations, func(s *scene) {
		server := newServer(nil)
		addTool(server, "log", logTwice)
		heard := make(chan mcp.LoggingLevel, 2)
		session := s.connect(server, &mcp.ClientOptions{
			LoggingMessageHandler: func(_ context.Context, req *mcp.LoggingMessageRequest) { heard <- req.Params.Level },
		})
		params := &mcp.CallToolParams{Name: "log"}
		if s.revision == stateless {
			params.Meta = mcp.Meta{mcp.MetaKeyLogLevel: "warning"}
		} else {
			require.NoError(s, session.SetLoggingLevel(patient(s.T), &mcp.SetLoggingLevelParams{Level: "warning"}))
		}
		_, err := session.CallTool(patient(s.T), params)
		require.NoError(s, err)
		assert.EqualValues(s, "error", receive(s, heard))
	})
}

// logTwice logs at the levels debug and error.
func logTwice(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
	return "logged", errors.Join(
		req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "debug", Data: "small"}),
		req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: "large"}))
}

func TestAToolWritesToAnotherSessionWithItsOwnContext(t *testing.T) {
	behindStack(t, []string{httpSSE, streamable}, func(s *scene) {
		server := newServer(nil)
		addTool(server, "tell", func(ctx context.Context, req *mcp.CallToolRequest) (string, error) {
			for other := range server.Sessions() {
				if other != req.Session {
					assert.NoError(s, other.NotifyProgress(ctx, progress(1)))
				}
			}
			return "told", req.Session.NotifyProgress(ctx, progress(2))
		})
		url, own, others := s.serve(server), make(chan float64, 2), make(chan float64, 2)
		s.dial(url, newClient(progressTo(others)))
		s.call(s.dial(url, newClient(progressTo(own))), "tell")
		assert.EqualValues(s, 1, receive(s, others))
		assert.EqualValues(s, 2, receive(s, own))
	})
}
