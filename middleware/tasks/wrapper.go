package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware/internal/longcall"
	"github.com/mcpsse/mcpsse/store"
)

const extension = "io.modelcontextprotocol/tasks"

var (
	errUndeclared = longcall.MissingCapability("extensions", extension)
	errNoTask     = longcall.InvalidParams("the taskId is unknown, or the task has expired")
)

func isDeclared(req *backend.Request) bool { return longcall.Declares(req, "extensions", extension) }

// wrapper serves the extension's methods, and the calls that may become tasks.
type wrapper struct {
	next         backend.Handler
	engine       *longcall.Engine
	rules        map[string]Rule
	pollInterval time.Duration
}

func (w *wrapper) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if !longcall.IsStateless(req) {
		return w.next.Handle(ctx, req)
	}
	switch req.Method {
	case "tools/call":
		if w.TakesCall(req) {
			return w.call(ctx, req)
		}
	case "tasks/get", "tasks/update", "tasks/cancel":
		result, err := w.serveTask(ctx, req)
		if errors.Is(err, store.ErrNotFound) {
			return nil, errNoTask
		}
		return result, err
	case "subscriptions/listen":
		return w.listen(ctx, req)
	case "server/discover":
		return w.discover(ctx, req)
	}
	return w.next.Handle(ctx, req)
}

// TakesCall implements [longcall.Taker].
func (w *wrapper) TakesCall(req *backend.Request) bool {
	rule, chosen := w.rules[req.Name]
	return chosen && req.Method == "tools/call" && (rule.Required || isDeclared(req))
}

func (w *wrapper) call(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if !isDeclared(req) {
		return nil, errUndeclared
	}
	rule := w.rules[req.Name]
	return w.engine.Serve(ctx, w.next, req, &longcall.TaskRule{Grace: rule.Grace, Always: rule.Required, Created: w.created})
}

func (w *wrapper) serveTask(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if !isDeclared(req) {
		return nil, errUndeclared
	}
	params := longcall.Parse(req.Params)
	id := params.Text("taskId")
	if req.Method == "tasks/get" {
		r, err := w.change(ctx, req, id, nil)
		if err != nil {
			return nil, err
		}
		t, err := w.detailed(ctx, id, r)
		t.ResultType = "complete"
		return longcall.Encode(t), err
	}
	edit := func(r *longcall.Record) bool { return r.End(longcall.Cancelled, nil) }
	if req.Method == "tasks/update" {
		responses, err := w.engine.Responses(params)
		if err != nil {
			return nil, err
		}
		edit = func(r *longcall.Record) bool { return r.Answer(responses) }
	}
	_, err := w.change(ctx, req, id, edit)
	return nil, err
}

// change reads a task of the request's caller, and stores it if edit, which may be nil, returns true.
func (w *wrapper) change(ctx context.Context, req *backend.Request, id string, edit func(*longcall.Record) bool) (*longcall.Record, error) {
	return w.engine.Change(ctx, w.engine.Key(req, id), func(r *longcall.Record) (bool, error) {
		if !r.Task {
			return false, store.ErrNotFound
		}
		return edit != nil && edit(r), nil
	})
}

func (w *wrapper) discover(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	result, err := w.next.Handle(ctx, req)
	if err != nil {
		return nil, err
	}
	members := longcall.Parse(result)
	capabilities := longcall.Parse(members["capabilities"])
	extensions := longcall.Parse(capabilities["extensions"])
	extensions[extension] = json.RawMessage("{}")
	capabilities["extensions"] = longcall.Encode(extensions)
	members["capabilities"] = longcall.Encode(capabilities)
	return longcall.Encode(members), nil
}
