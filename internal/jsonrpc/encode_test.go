package jsonrpc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

var oneLines = map[string]string{
	`{"a": "é—<"}`:                    `{"a": "é—<"}`,
	"{\r\n\t\"a\": [1.0, 1e400]\n}\n": `{"a":[1.0,1e400]}`,
	" 9007199254740993":               `9007199254740993`,
	"\"a\u0085b\u2028c\u2029\"":       `"a\u0085b\u2028c\u2029"`,
	"\"\\\\\u2028\"":                  `"\\\u2028"`,
	`{"a":"\ud83d","a":2}`:            `{"a":"\ud83d","a":2}`,
	"\"\xff\"":                        "\"\ufffd\"",
}

func TestOneLineKeepsTheValueAndDropsLineEnds(t *testing.T) {
	for raw, want := range oneLines {
		input := []byte(raw)
		got, err := jsonrpc.OneLine(input)
		require.NoError(t, err, raw)
		assert.Equal(t, want, string(got))
		assert.Equal(t, raw, string(input))
	}
	for _, raw := range []string{"", " ", "{", "{} {}", "\"a\nb\"", `{}}`} {
		_, err := jsonrpc.OneLine([]byte(raw))
		assert.Error(t, err, raw)
	}
}

func TestRequestsAndNotificationsAreEncoded(t *testing.T) {
	got, err := jsonrpc.Request([]byte(`"a"`), "m\n", []byte("{\n\"x\": 1}"))
	require.NoError(t, err)
	assert.Equal(t, head+`"id":"a","method":"m\n","params":{"x":1}}`, string(got))
	for _, none := range []string{"", "null", "null\n"} {
		got, err = jsonrpc.Request(nil, "m", []byte(none))
		require.NoError(t, err)
		assert.Equal(t, head+`"method":"m"}`, string(got))
	}
	for cause, c := range map[string][2]string{"method is empty": {"", "{}"}, "not valid JSON": {"m", "{"}, "not a JSON object": {"m", "[]"}} {
		_, err = jsonrpc.Request(nil, c[0], []byte(c[1]))
		assert.ErrorContains(t, err, cause)
	}
}

func TestResponsesAreEncodedOnOneLine(t *testing.T) {
	assert.Equal(t, head+`"id":"\u2028","result":{}}`, string(jsonrpc.Result([]byte("\"\u2028\""), []byte("{}"))))
	assert.Equal(t, head+`"id":7,"error":{"code":-1,"message":"a\u2029\"","data":[1]}}`,
		string(jsonrpc.AppendError(nil, []byte("7"), -1, "a\u2029\"", []byte("[\n1]"))))
	assert.Equal(t, head+"\"error\":{\"code\":1,\"message\":\"\ufffd\"}}", string(jsonrpc.AppendError(nil, nil, 1, "\xff", []byte("{"))))
}

func TestWithMemberAddsOrReplaces(t *testing.T) {
	for object, want := range map[string]string{"": `{"a":1}`, "null": `{"a":1}`, `{ "\u0061": 0, "b": [2] }`: `{"b":[2],"a":1}`} {
		assert.Equal(t, want, string(jsonrpc.WithMember([]byte(object), "a", []byte("1"))))
	}
}
