package audit

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsse/mcpsse/backend"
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
)

// codeTimeout is the error of a call that has run past Core.CallTimeout.
const codeTimeout = -31408

// ending is how a request ended.
type ending struct {
	outcome string
	code    int // of a JSON-RPC error
}

// lenient reads whatever the core lets a backend send.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

type result struct {
	IsError bool `json:"isError"`
}

func (r result) ending() ending {
	if r.IsError {
		return ending{outcome: outcomeToolError}
	}
	return ending{outcome: outcomeOK}
}

// parseResponse returns a nil id if the message is no response.
func parseResponse(data []byte) (id []byte, ended ending) {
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
	case message.Error.Code == codeTimeout:
		return message.ID, ending{outcomeTimeout, codeTimeout}
	}
	return message.ID, ending{outcomeError, message.Error.Code}
}

func endingOfCall(data []byte, err error) ending {
	if failure, _ := errors.AsType[*backend.Error](err); failure != nil {
		return ending{outcomeError, failure.Code}
	}
	if err != nil {
		return ending{outcomeError, backend.CodeInternalError}
	}
	var r result
	_ = json.Unmarshal(data, &r, lenient) // as in parseResponse
	return r.ending()
}
