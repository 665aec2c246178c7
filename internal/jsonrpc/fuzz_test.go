package jsonrpc_test

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// laxMessage is how a backend on encoding/json reads a message: keys in any case, the last one wins.
type laxMessage struct {
	JSONRPC, Method           string
	ID, Params, Result, Error json.RawMessage
}

// What Parse accepts, encoding/json reads the same way; what it calls invalid JSON is invalid there too.
func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add([]byte(text))
	}
	for _, c := range faults {
		f.Add([]byte(c.text))
	}
	f.Add([]byte("[" + toolCall + "," + nested(4) + "]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		original := string(data)
		body, refusal := jsonrpc.Parse(data, jsonrpc.DefaultLimits)
		require.Equal(t, original, string(data))
		text := bytes.TrimPrefix(data, []byte("\ufeff"))
		if refusal != nil {
			require.True(t, json.Valid(jsonrpc.AppendError(nil, refusal.ID, refusal.Code, refusal.Message, nil)))
			require.False(t, refusal.Code == jsonrpc.CodeParse && utf8.Valid(text) && json.Valid(text), refusal.Message)
			return
		}
		replayed, err := io.ReadAll(body)
		require.NoError(t, err)
		if utf8.Valid(text) {
			require.Equal(t, string(text), string(replayed))
		} else {
			require.Contains(t, []string{"\xff\xfe", "\xfe\xff"}, original[:2], "only UTF-16 may be other than UTF-8")
		}
		text = replayed
		if !body.Batch {
			text = []byte("[" + string(text) + "]")
		}
		var want []laxMessage
		require.NoError(t, json.Unmarshal(text, &want))
		require.Len(t, body.Messages, len(want))
		for i := range want {
			requireAgreement(t, want[i], body.Messages[i])
		}
	})
}

func requireAgreement(t *testing.T, want laxMessage, got jsonrpc.Message) {
	require.Equal(t, "2.0", want.JSONRPC)
	require.Equal(t, want.Method, got.Method)
	require.Equal(t, string(want.ID), string(got.ID))
	for _, pair := range [][2][]byte{{want.Params, got.Params}, {want.Result, got.Result}, {want.Error, got.Error}} {
		if pair[1] == nil {
			require.Contains(t, []string{"", "null", "[]"}, strings.Join(strings.Fields(string(pair[0])), ""))
		} else {
			require.Equal(t, string(pair[0]), string(pair[1]))
		}
	}
	if got.IsResponse() || got.Params == nil {
		return
	}
	var params struct {
		Name, URI, Arguments json.RawMessage
		Meta                 json.RawMessage `json:"_meta"`
	}
	require.NoError(t, json.Unmarshal(got.Params, &params))
	require.Equal(t, string(params.Meta), string(got.Meta))
	var meta struct {
		Revision string `json:"io.modelcontextprotocol/protocolVersion"`
	}
	_ = json.Unmarshal(params.Meta, &meta) // a wrong type leaves it empty, as Parse does
	require.Equal(t, meta.Revision, got.Revision)
	if key := jsonrpc.NameKey(got.Method); key != "" {
		var name string
		_ = json.Unmarshal(map[string][]byte{"name": params.Name, "uri": params.URI}[key], &name)
		require.Equal(t, name, got.Name)
		require.Equal(t, string(params.Arguments), string(got.Arguments))
	}
}

// OneLine takes exactly the JSON that encoding/json takes, and leaves no line end in it.
func FuzzOneLine(f *testing.F) {
	for raw := range oneLines {
		f.Add([]byte(raw))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		line, err := jsonrpc.OneLine(raw)
		require.Equal(t, json.Valid(raw), err == nil)
		if err == nil {
			require.True(t, json.Valid(line) && utf8.Valid(line))
			require.False(t, bytes.ContainsAny(line, "\r\n\v\f\u0085\u2028\u2029"))
		}
	})
}
