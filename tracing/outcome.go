package tracing

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// outcome is how an operation ended.
type outcome struct {
	code        string // the JSON-RPC error code, or ""
	errorType   string // "" unless the operation counts as failed
	resultType  string // "task" or "input_required" if the call goes on
	description string
	evidence    evidence
}

// evidence is what an outcome says of whether the method, tool or prompt exists.
type evidence int

const (
	noEvidence evidence = iota
	failed              // it probably does, but some servers report an unknown tool this way
	succeeded
)

const codeResourceNotFound = -32002

var (
	panicked  = internalError("panic")
	cancelled = outcome{errorType: "cancelled"}
)

// internalError is what the client gets for anything but a [backend.Error].
func internalError(description string) outcome {
	return coded(backend.CodeInternalError, description)
}

func coded(code int, description string) outcome {
	text := strconv.Itoa(code)
	return outcome{code: text, errorType: text, description: description, evidence: failed}
}

// handled judges what the backend made of a client's message.
func handled(ctx context.Context, req *backend.Request, result []byte, err error) outcome {
	if errors.Is(ctx.Err(), context.Canceled) && (req.ID != nil || err != nil) {
		if req.Method == protocol.MethodListen { // leaving is how a client ends it
			return outcome{}
		}
		return cancelled // whatever the backend returned, no one is waiting for it
	}
	if rpc, _ := errors.AsType[*backend.Error](err); rpc != nil {
		if isCallersFault(rpc.Code) {
			return outcome{code: strconv.Itoa(rpc.Code)}
		}
		return coded(rpc.Code, rpc.Message)
	}
	switch {
	case err != nil:
		summary, _, _ := strings.Cut(err.Error(), "\n") // a stack may follow, which is for the log
		return internalError(summary)
	case req.ID == nil: // a server takes unknown notifications in silence
		return outcome{}
	case req.Method == protocol.MethodCallTool && mayHaveKey(result, "isError") && string(jsonrpc.Member(result, "isError")) == "true":
		return outcome{errorType: "tool_error", evidence: failed}
	}
	return outcome{evidence: succeeded, resultType: unfinishedType(result)}
}

// unfinishedType returns the type of a result that is not the end of its call, and otherwise "".
func unfinishedType(result []byte) string {
	for _, kind := range []string{`"task"`, `"input_required"`} {
		if bytes.Contains(result, []byte(kind)) && string(jsonrpc.Member(result, "resultType")) == kind {
			return kind[1 : len(kind)-1]
		}
	}
	return ""
}

// isCallersFault lists the codes that the conventions do not hold against a server.
func isCallersFault(code int) bool {
	switch code {
	case jsonrpc.CodeParse, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams, codeResourceNotFound:
		return true
	}
	return false
}

// answered judges a request to the client, for which every error counts.
func answered(err error) outcome {
	if err == nil {
		return outcome{evidence: succeeded}
	}
	if rpc, _ := errors.AsType[*backend.Error](err); rpc != nil {
		return coded(rpc.Code, rpc.Message)
	}
	o := outcome{errorType: other, description: err.Error(), evidence: failed}
	switch {
	case errors.Is(err, context.Canceled):
		o.errorType = cancelled.errorType
	case errors.Is(err, context.DeadlineExceeded):
		o.errorType = "timeout"
	case errors.Is(err, backend.ErrClosed):
		o.errorType = "closed"
	case errors.Is(err, errors.ErrUnsupported):
		o.errorType = "unsupported"
	}
	return o
}

func (o outcome) appendTo(attrs []attribute.KeyValue) []attribute.KeyValue {
	attrs = appendText(attrs, keyResultType, o.resultType)
	return appendText(appendText(attrs, keyStatusCode, o.code), keyErrorType, o.errorType)
}
