package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// redisVariable makes the test binary a replica on the Redis at that address.
const redisVariable = "MCPSSE_TEST_REPLICA_OF"

// replica has the tools by which a test sees and steers one process.
type replica struct {
	url    string
	server *mcp.Server
	stack  *middleware.Stack
	jobs   sync.Map // name to *job
}

// serveReplica returns only if it fails.
func serveReplica(addr string) error {
	store, err := redisstore.New(context.Background(), redis.NewClient(&redis.Options{Addr: addr}), redisstore.Options{})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	r := &replica{url: "http://" + listener.Addr().String() + "/mcp"}
	r.server = mcp.NewServer(&mcp.Implementation{Name: "replica", Version: "1"}, &mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	var options middleware.Options
	options.Core.Store, options.Core.Retry = store, 20*time.Millisecond
	if r.stack, err = middleware.New(gosdk.New(r.server), options); err != nil {
		return err
	}
	r.server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "any", URITemplate: "test://{name}"},
		func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return nil, errors.ErrUnsupported
		})
	for name, run := range map[string]tool{
		"whoami": r.whoami, "log": r.log, "update": r.update, "send": r.send, "broadcast": r.broadcast,
		"work": r.work, "advance": r.advance, "finish": r.finish, "outcome": r.outcome, "ask": r.ask,
	} {
		r.server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, run.handle)
	}
	fmt.Println(r.url)
	return http.Serve(listener, r.stack)
}

// arguments are those of all the tools.
type arguments struct {
	Job     string          `json:"job,omitempty"`
	Steps   int             `json:"steps,omitempty"`
	Session string          `json:"session,omitempty"`
	URI     string          `json:"uri,omitempty"`
	Method  string          `json:"method,omitempty"`
	Data    json.RawMessage `json:"data,omitempty"`
}

type tool func(context.Context, *mcp.CallToolRequest, arguments) (string, error)

func (run tool) handle(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var args arguments
	if err := json.Unmarshal(req.Params.Arguments, &args); err != nil {
		return nil, err
	}
	text, err := run(ctx, req, args)
	if err != nil {
		return nil, err
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
}

func (r *replica) whoami(_ context.Context, req *mcp.CallToolRequest, _ arguments) (string, error) {
	params := req.Session.InitializeParams()
	return fmt.Sprintf("%s %s elicits=%t at %s", params.ClientInfo.Name, params.ProtocolVersion, params.Capabilities.Elicitation != nil, r.url), nil
}

// log logs at three levels, of which the SDK sends those that the client has asked for.
//
//nolint:staticcheck // clients still use logging
func (r *replica) log(ctx context.Context, req *mcp.CallToolRequest, _ arguments) (string, error) {
	for _, level := range []mcp.LoggingLevel{"debug", "warning", "error"} {
		if err := req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: level, Data: "text"}); err != nil {
			return "", err
		}
	}
	return r.url, nil
}

// update tells this process's SDK server alone that a resource has changed.
func (r *replica) update(ctx context.Context, _ *mcp.CallToolRequest, args arguments) (string, error) {
	return "", r.server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: args.URI})
}

func (r *replica) send(ctx context.Context, _ *mcp.CallToolRequest, args arguments) (string, error) {
	return "", r.stack.Send(ctx, args.Session, args.Data)
}

func (r *replica) broadcast(ctx context.Context, _ *mcp.CallToolRequest, args arguments) (string, error) {
	return "", r.stack.Broadcast(ctx, args.Method, args.Data)
}

func (r *replica) ask(ctx context.Context, req *mcp.CallToolRequest, _ arguments) (string, error) {
	answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Go ahead?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)})
	if err != nil {
		return "", err
	}
	return answer.Action + " at " + r.url, nil
}

// job is a call of the tool work, which moves only when other calls tell it to.
type job struct {
	steps   chan int // closed to finish
	outcome chan string
}

func (r *replica) job(name string) *job {
	j, _ := r.jobs.LoadOrStore(name, &job{steps: make(chan int, 1024), outcome: make(chan string, 1)})
	return j.(*job)
}

func (r *replica) work(ctx context.Context, req *mcp.CallToolRequest, args arguments) (string, error) {
	j := r.job(args.Job)
	for done := 0; ; {
		select {
		case <-ctx.Done():
			j.outcome <- "cancelled"
			return "", ctx.Err()
		case steps, more := <-j.steps:
			if !more {
				j.outcome <- "finished"
				return fmt.Sprintf("did %d", done), nil
			}
			for range steps {
				done++
				if err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: args.Job, Progress: float64(done)}); err != nil {
					j.outcome <- err.Error()
					return "", err
				}
			}
		}
	}
}

func (r *replica) advance(_ context.Context, _ *mcp.CallToolRequest, args arguments) (string, error) {
	r.job(args.Job).steps <- args.Steps
	return "", nil
}

func (r *replica) finish(_ context.Context, _ *mcp.CallToolRequest, args arguments) (string, error) {
	close(r.job(args.Job).steps)
	return "", nil
}

// outcome waits for a job to end.
func (r *replica) outcome(ctx context.Context, _ *mcp.CallToolRequest, args arguments) (string, error) {
	select {
	case outcome := <-r.job(args.Job).outcome:
		return outcome, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
