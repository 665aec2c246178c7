//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	segment "github.com/segmentio/encoding/json"

	"github.com/mcpsse/mcpsse/backend"
)

type toolArguments struct {
	Text string `json:"text"`
	N    int    `json:"n"`
}

type toolParams struct {
	Arguments toolArguments `json:"arguments"`
	Meta      struct {
		ProgressToken string `json:"progressToken"`
	} `json:"_meta"`
}

type toolResult struct {
	Content    []textContent `json:"content"`
	ResultType string        `json:"resultType,omitempty"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type progressParams struct {
	ProgressToken string `json:"progressToken"`
	Progress      int    `json:"progress"`
	Total         int    `json:"total"`
	Message       string `json:"message"`
}

// serveTools is a backend without an SDK. It decodes and encodes structs by reflection, with a fast
// library, so that its rows show mostly the transport. bare and go-sdk's tool use that library too.
func serveTools(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if req.Method == "initialize" {
		return fmt.Appendf(nil, `{"protocolVersion":%q,"capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}`, req.Revision), nil
	}
	if req.Method != "tools/call" {
		return nil, &backend.Error{Code: backend.CodeMethodNotFound, Message: "method not found"}
	}
	var arguments toolArguments
	if err := segment.Unmarshal(req.Arguments, &arguments); err != nil {
		return nil, &backend.Error{Code: backend.CodeInvalidParams, Message: err.Error()}
	}
	if req.Name == "count" {
		if err := sendProgress(ctx, req, arguments.N); err != nil {
			return nil, err
		}
		arguments.Text = countedText
	}
	result := &toolResult{Content: []textContent{{Type: "text", Text: arguments.Text}}}
	if req.Session == nil {
		result.ResultType = "complete"
	}
	return segment.Marshal(result)
}

func sendProgress(ctx context.Context, req *backend.Request, n int) error {
	params := progressParams{Total: n, Message: progressMessage}
	if err := segment.Unmarshal(req.Meta, &params); err != nil { // for the token
		return err
	}
	var data bytes.Buffer // Notify keeps no reference to it
	encoder := segment.NewEncoder(&data)
	for params.Progress = 1; params.Progress <= n; params.Progress++ {
		data.Reset()
		if err := encoder.Encode(&params); err != nil {
			return err
		}
		if err := req.Notify(ctx, "notifications/progress", data.Bytes()); err != nil {
			return err
		}
	}
	return nil
}
