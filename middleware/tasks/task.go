package tasks

import (
	"context"
	"encoding/json"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware/internal/longcall"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// task is a task as a client sees it, in a result or a notification.
type task struct {
	ResultType     string                      `json:"resultType,omitempty"`
	TaskID         string                      `json:"taskId"`
	Status         string                      `json:"status"`
	StatusMessage  string                      `json:"statusMessage,omitempty"`
	CreatedAt      string                      `json:"createdAt"`
	LastUpdatedAt  string                      `json:"lastUpdatedAt"`
	TTLMs          int64                       `json:"ttlMs"`
	PollIntervalMs int64                       `json:"pollIntervalMs"`
	InputRequests  map[string]longcall.Message `json:"inputRequests,omitempty"`
	Result         longcall.Object             `json:"result,omitempty"`
	Error          *backend.Error              `json:"error,omitempty"`
	Meta           longcall.Object             `json:"_meta,omitempty"`
}

// seed returns a task as it was at its creation.
func (w *wrapper) seed(id string, r *longcall.Record) task {
	created := r.Created.Format(timeLayout)
	return task{
		TaskID: id, Status: longcall.Working, CreatedAt: created, LastUpdatedAt: created,
		TTLMs: r.Expires.Sub(r.Created).Milliseconds(), PollIntervalMs: max(w.pollInterval.Milliseconds(), 1),
	}
}

// created says "working" even of a task that has ended, since only tasks/get carries an outcome.
func (w *wrapper) created(id string, r *longcall.Record) json.RawMessage {
	t := w.seed(id, r)
	t.ResultType = "task"
	return longcall.Encode(t)
}

// detailed returns a task with its questions or its outcome.
func (w *wrapper) detailed(ctx context.Context, id string, r *longcall.Record) (task, error) {
	t := w.seed(id, r)
	t.Status, t.LastUpdatedAt = r.Status, r.Updated.Format(timeLayout)
	switch {
	case len(r.Questions) > 0:
		t.Status, t.InputRequests = longcall.InputRequired, r.Questions
	case r.Error != nil:
		t.StatusMessage, t.Error = r.Error.Message, r.Error
	case r.Status == longcall.Completed:
		result, err := w.engine.Result(ctx, r)
		if err != nil {
			return t, err
		}
		t.Result = longcall.Parse(result)
		t.Result["resultType"] = longcall.Encode("complete")
	}
	return t, nil
}
