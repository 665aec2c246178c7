//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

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

// tools is a backend without an SDK. It decodes and encodes structs by reflection, with one JSON library.
type tools struct {
	unmarshal  func([]byte, any) error
	marshal    func(any) ([]byte, error)
	newEncoder func(io.Writer) encoder
}

type encoder interface{ Encode(any) error }

var (
	// quickJSON has a fast library, so that its rows show mostly the transport. bare and go-sdk's tool use it too.
	quickJSON = &tools{segment.Unmarshal, segment.Marshal, func(w io.Writer) encoder { return segment.NewEncoder(w) }}
	// standardJSON shows what the same backend costs as most would write it.
	standardJSON = &tools{json.Unmarshal, json.Marshal, func(w io.Writer) encoder { return json.NewEncoder(w) }}
)

func (t *tools) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if req.Method == "initialize" {
		return fmt.Appendf(nil, `{"protocolVersion":%q,"capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}`, req.Revision), nil
	}
	if req.Method != "tools/call" {
		return nil, &backend.Error{Code: backend.CodeMethodNotFound, Message: "method not found"}
	}
	var arguments toolArguments
	if err := t.unmarshal(req.Arguments, &arguments); err != nil {
		return nil, &backend.Error{Code: backend.CodeInvalidParams, Message: err.Error()}
	}
	if req.Name == "count" {
		if err := t.count(ctx, req, arguments.N); err != nil {
			return nil, err
		}
		arguments.Text = countedText
	}
	result := &toolResult{Content: []textContent{{Type: "text", Text: arguments.Text}}}
	if req.Session == nil {
		result.ResultType = "complete"
	}
	return t.marshal(result)
}

func (t *tools) count(ctx context.Context, req *backend.Request, n int) error {
	params := progressParams{Total: n, Message: progressMessage}
	if err := t.unmarshal(req.Meta, &params); err != nil { // for the token
		return err
	}
	var data bytes.Buffer // Notify keeps no reference to it
	encoder := t.newEncoder(&data)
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
