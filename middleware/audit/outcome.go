package audit

import (
	"bytes"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware/internal/convention"
)

const (
	outcomeOK        = "ok"
	outcomeToolError = "tool_error"
	outcomeError     = "error"
	outcomeTimeout   = "timeout"
	outcomeCancelled = "cancelled"
	outcomeRefused   = "refused"
	outcomeAccepted  = "accepted"
	outcomeUnknown   = "unknown"

	// These two are values of a result's resultType.
	outcomeTask          = "task"
	outcomeInputRequired = "input_required"
)

// ending is how a request ended.
type ending struct {
	outcome string
	code    int    // of a JSON-RPC error
	newTask string // the secret id of the task that the response has announced
}

// continues reports whether the call goes on after its request.
func (e ending) continues() bool {
	return e.outcome == outcomeTask || e.outcome == outcomeInputRequired
}

// lenient reads whatever the core lets a backend send.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

type result struct {
	IsError bool   `json:"isError"`
	Type    string `json:"resultType"`
	TaskID  string `json:"taskId"`
}

func (r result) ending() ending {
	switch {
	case r.Type == outcomeTask:
		return ending{outcome: outcomeTask, newTask: r.TaskID}
	case r.Type == outcomeInputRequired:
		return ending{outcome: outcomeInputRequired}
	case r.IsError:
		return ending{outcome: outcomeToolError}
	}
	return ending{outcome: outcomeOK}
}

// parseResponse returns a nil id if the message is no response.
func parseResponse(data []byte) (id []byte, ended ending) {
	if id := plainSuccess(data); id != nil {
		return id, ending{outcome: outcomeOK}
	}
	var message struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Result result         `json:"result"`
		Error  *struct {
			Code int `json:"code"`
		} `json:"error"`
	}
	_ = json.Unmarshal(data, &message, lenient) // a result of another shape is still a result
	switch {
	case message.Method != "":
		return nil, ending{}
	case message.Error == nil:
		return message.ID, message.Result.ending()
	}
	return message.ID, endingOfCode(message.Error.Code)
}

// plainSuccess returns the id of a result that surely has no other outcome than ok, or else nil.
// It spares most responses their decoding.
func plainSuccess(data []byte) (id []byte) {
	rest, hasID := bytes.CutPrefix(data, []byte(`{"jsonrpc":"2.0","id":`))
	id, rest, _ = bytes.Cut(rest, []byte(","))
	if !hasID || !bytes.HasPrefix(rest, []byte(`"result":`)) {
		return nil
	}
	for _, sign := range [...]string{"isError", outcomeTask, outcomeInputRequired, `\u00`} { // an escape could spell the others
		if bytes.Contains(rest, []byte(sign)) {
			return nil
		}
	}
	return id
}

func endingOfCode(code int) ending {
	if code == convention.CodeTimeout {
		return ending{outcome: outcomeTimeout, code: code}
	}
	return ending{outcome: outcomeError, code: code}
}

func endingOfDetached(call backend.DetachedInfo) ending {
	switch {
	case call.Cancelled:
		return ending{outcome: outcomeCancelled}
	case call.Failure != nil:
		return endingOfCode(call.Failure.Code)
	}
	return endingOfCall(call.Result, nil)
}

// taskOf returns the id of the task that a request is about, or "".
func taskOf(m backend.Message) string {
	if !strings.HasPrefix(m.Method, "tasks/") {
		return ""
	}
	var params struct {
		TaskID string `json:"taskId"`
	}
	_ = json.Unmarshal(m.Params, &params, lenient) // a faulty request has no task
	return params.TaskID
}

func endingOfCall(data []byte, err error) ending {
	if failure, _ := errors.AsType[*backend.Error](err); failure != nil {
		return endingOfCode(failure.Code)
	}
	if err != nil {
		return endingOfCode(backend.CodeInternalError)
	}
	var r result
	_ = json.Unmarshal(data, &r, lenient) // as in parseResponse
	return r.ending()
}
