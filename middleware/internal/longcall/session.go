package longcall

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// This file is how a long call looks to the backend.

const (
	// maxNativeRounds stops a backend that asks for input without end.
	maxNativeRounds = 100
	// nativePause is the wait before a backend is called again that has asked for nothing but that.
	nativePause = 250 * time.Millisecond
)

// sessionRevision returns the newest revision with sessions that a backend speaks, or "".
func sessionRevision(b backend.Handler) (newest string) {
	spoken := wrapping.Revisions(b)
	if len(spoken) == 0 {
		return "2025-11-25"
	}
	for _, revision := range spoken {
		if revision < statelessRevision {
			newest = max(newest, revision)
		}
	}
	return newest
}

// inSession returns a request as a client in a session of that revision would send it, and that session's state.
// Without a revision it returns a plain copy.
func inSession(req *backend.Request, revision string) (*backend.Request, *backend.State) {
	inner := *req
	if revision == "" {
		return &inner, nil
	}
	params, meta := Parse(req.Params), Parse(req.Meta)
	initialize := Object{"protocolVersion": Encode(revision), "capabilities": Encode(Parse(meta[metaCapabilities])), "clientInfo": meta[metaClientInfo]}
	if !isObject(meta[metaClientInfo]) {
		initialize["clientInfo"] = json.RawMessage(`{"name":"","version":""}`)
	}
	state := &backend.State{Version: 1, Revision: revision, InitializeParams: Encode(initialize), Initialized: true, LogLevel: meta.Text(metaLogLevel)}
	for _, key := range []string{metaRevision, metaCapabilities, metaClientInfo, metaLogLevel} {
		delete(meta, key)
	}
	delete(params, "task") // in a session it would ask for a task of revision 2025-11-25
	params["_meta"] = Encode(meta)
	inner.Revision, inner.Params, inner.Meta = revision, Encode(params), params["_meta"]
	return &inner, state
}

// askingNatively serves a backend that returns input_required: it asks the client, and calls the backend again.
type askingNatively struct{ next backend.Handler }

func (a askingNatively) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	request := *req
	for range maxNativeRounds {
		result, err := a.next.Handle(ctx, new(request))
		members := Parse(result)
		if err != nil || members.Text("resultType") != InputRequired {
			return result, err
		}
		responses, err := askAll(ctx, req.Client, Parse(members["inputRequests"]))
		if err != nil {
			return nil, err
		}
		params := Parse(req.Params)
		params["inputResponses"] = Encode(responses)
		if state := members["requestState"]; state != nil {
			params["requestState"] = state
		}
		request.Params = Encode(params)
	}
	return nil, errors.New("the backend has asked for input too many times in one call")
}

func askAll(ctx context.Context, client backend.Client, questions Object) (Object, error) {
	if len(questions) == 0 {
		select {
		case <-ctx.Done():
		case <-time.After(nativePause):
		}
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	var group sync.WaitGroup
	responses := Object{}
	for key, raw := range questions {
		group.Go(func() {
			question := Parse(raw)
			response, err := client.Call(ctx, question.Text("method"), question["params"])
			if err != nil {
				fail(err)
			}
			mu.Lock()
			defer mu.Unlock()
			responses[key] = response
		})
	}
	group.Wait()
	return responses, context.Cause(ctx)
}

// capabilityFor returns the path of the client capability that a question needs, or nil if no client can be asked it.
func capabilityFor(req *backend.Request, question Message) []string {
	params := Parse(question.Params)
	switch question.Method {
	case "roots/list":
		return []string{"roots"}
	case "sampling/createMessage":
		if slices.ContainsFunc([]string{"tools", "toolChoice"}, func(key string) bool { return params[key] != nil && string(params[key]) != "null" }) {
			return []string{"sampling", "tools"}
		}
		return []string{"sampling"}
	case "elicitation/create":
		if params.Text("mode") == "url" {
			return []string{"elicitation", "url"}
		}
		if Declares(req, "elicitation", "url") { // a client that names no mode has forms
			return []string{"elicitation", "form"}
		}
		return []string{"elicitation"}
	}
	return nil
}
