package jsonrpc_test

import (
	"encoding/binary"
	"net/http"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

const (
	head     = `{"jsonrpc":"2.0",`
	ping     = head + `"id":7,"method":"ping"}`
	meta     = `{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	params   = `{"name":"echo","arguments":{"text":"é😀"},"_meta":` + meta + `}`
	toolCall = head + `"id":7,"method":"tools/call","params":` + params + `}`
)

func parse(t *testing.T, text string) *jsonrpc.Body {
	t.Helper()
	body, refusal := jsonrpc.Parse([]byte(text), jsonrpc.DefaultLimits)
	require.Nil(t, refusal, text)
	return body
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

var spellings = map[string]string{
	"compact":         toolCall,
	"byte order mark": "\ufeff" + toolCall,
	"UTF-16LE":        inUTF16(binary.LittleEndian, toolCall+"\r\n"),
	"UTF-16BE":        inUTF16(binary.BigEndian, toolCall),
	"indented":        "\r\n{\r\n\t\"jsonrpc\" : \"2.0\" ,\r\n\t\"id\" : 7 , \"method\": \"tools/call\", \"params\":\n" + params + "\r\n}\n",
	"id last":         `{"params":` + params + `,"method":"tools/call","jsonrpc":"2.0","id":7}`,
	"escapes":         `{"jsonrpc":"2\u002e0","\u0069d":7,"method":"tools\/call","params":` + params + `}`,
	"unset members":   head + `"id":7,"method":"tools/call","params":` + params + `,"result":null,"error":null,"extra":[1]}`,
}

func TestEverySpellingGivesTheSameMessage(t *testing.T) {
	want := []jsonrpc.Message{{
		ID: []byte("7"), Method: "tools/call", Params: []byte(params), Name: "echo", Arguments: []byte(`{"text":"é😀"}`),
		Meta: []byte(meta), Revision: "2026-07-28", HasRevision: true, HasCapabilities: true,
	}}
	for name, text := range spellings {
		assert.Equal(t, want, parse(t, text).Messages, name)
	}
}

func TestEmptyParamsAreAbsent(t *testing.T) {
	for _, empty := range []string{"null", "[]", "[ \n]"} {
		assert.Nil(t, parse(t, head+`"method":"m","params":`+empty+`}`).Messages[0].Params)
	}
}

func TestIDsAreKeptAsSent(t *testing.T) {
	for _, id := range []string{`0`, `-1`, `9007199254740993`, `123456789012345678901234567890`, `1.0`, `1e2`, `""`, `"7"`, `"\u0041"`, `"\ud83d"`} {
		assert.Equal(t, id, string(parse(t, head+`"id":`+id+`,"method":"m"}`).RequestID()))
	}
}

func TestNameIsReadOnlyWhereTheMethodHasOne(t *testing.T) {
	for method, want := range map[string]string{"tools/call": "n", "prompts/get": "n", "resources/read": "u", "resources/subscribe": "u", "other": ""} {
		assert.Equal(t, want, parse(t, head+`"method":"`+method+`","params":{"name":"n","uri":"u"}}`).Messages[0].Name)
	}
	parse(t, head+`"method":"other","params":{"Name":1,"URI":2,"Arguments":3}}`)
}

func TestKindsOfMessage(t *testing.T) {
	const others = head + `"method":"n"},` + head + `"id":1,"result":null,"error":null},` + head + `"id":2,"method":null,"result":null,"error":{}}`
	body := parse(t, "["+ping+","+others+"]")
	require.Len(t, body.Messages, 4)
	for i, want := range [][2]bool{{true, false}, {false, false}, {false, true}, {false, true}} {
		assert.Equal(t, want, [2]bool{body.Messages[i].IsRequest(), body.Messages[i].IsResponse()}, i)
	}
	assert.Equal(t, "null", string(body.Messages[2].Result))
	assert.Nil(t, body.Messages[3].Result)
	assert.True(t, body.Batch)
	assert.True(t, body.HasRequest())
	assert.False(t, parse(t, "["+others+"]").HasRequest())
	assert.Nil(t, body.RequestID())
	assert.Equal(t, "7", string(parse(t, ping).RequestID()))
}

var faults = []struct {
	text      string
	code      int
	id, cause string
}{
	{"", -32700, "", "empty"},
	{"\ufeff \r\n", -32700, "", "empty"},
	{"not JSON", -32700, "", "at byte 1"},
	{head, -32700, "", "ends too early"},
	{"[" + ping, -32700, "", "ends too early"},
	{"[" + ping + ",]", -32700, "", "invalid JSON"},
	{head + `"method":"m",}`, -32700, "", "invalid JSON"},
	{ping + "\n" + ping, -32700, "", "more follows"},
	{head + "\"method\":\"\xff\"}", -32700, "", "not UTF-8"},
	{`[]`, -32600, "", "batch is empty"},
	{`[1]`, -32600, "", "an object"},
	{`"ping"`, -32600, "", "an object"},
	{"[" + ping + "," + head + `"id":8}]`, -32600, "", `needs a "method"`},
	{`{"test":"data"}`, -32600, "", `"2.0"`},
	{`{"jsonrpc":2.0,"id":7,"method":"m"}`, -32600, "7", `"2.0"`},
	{head + `"id":7}`, -32600, "7", `needs a "method"`},
	{head + `"id":7,"method":5}`, -32600, "7", `"method" must`},
	{head + `"id":7,"method":""}`, -32600, "7", `"method" must`},
	{head + `"id":null,"method":"m"}`, -32600, "", `"id" must`},
	{head + `"id":1.5,"method":"m"}`, -32600, "", `"id" must`},
	{head + `"id":{},"method":"m"}`, -32600, "", `"id" must`},
	{head + `"id":7,"method":"m","params":[1]}`, -32600, "7", `"params" must`},
	{head + `"id":7,"method":"m","result":{}}`, -32600, "7", `has no "result"`},
	{head + `"id":7,"result":{},"error":{}}`, -32600, "", "not both"},
	{head + `"id":7,"error":"no"}`, -32600, "", `"error" must`},
	{head + `"result":{}}`, -32600, "", `needs the "id"`},
	{head + `"id":7,"id":8,"method":"m"}`, -32600, "", `duplicate key "id"`},
	{head + `"id":7,"method":"a","\u006dethod":"b"}`, -32600, "7", `duplicate key "method"`},
	{head + `"id":7,"method":"m","params":{"a":[{"id":1,"id":2}]}}`, -32600, "7", `duplicate key "id"`},
	{head + `"id":7,"method":"a","Method":"b"}`, -32600, "7", "only in case"},
	{head + `"id":7,"method":"a","paramſ":{}}`, -32600, "7", "only in case"},
	{head + `"id":7,"method":"a","params":{"_META":{}}}`, -32600, "7", "only in case"},
	{head + `"id":7,"method":"a","params":{"_meta":{"io.modelcontextprotocol/protocolversion":"x"}}}`, -32600, "7", "only in case"},
	{head + `"id":7,"method":"tools/call","params":{"name":"a","Name":"b"}}`, -32600, "7", "only in case"},
	{head + `"id":7,"method":"tools/call","params":{"name":"a","Arguments":{}}}`, -32600, "7", "only in case"},
	{head + `"id":7,"method":"resources/read","params":{"URI":"b"}}`, -32600, "7", "only in case"},
}

func TestFaultsAreRefusedWithTheirCause(t *testing.T) {
	for _, c := range faults {
		body, refusal := jsonrpc.Parse([]byte(c.text), jsonrpc.DefaultLimits)
		assert.Nil(t, body, c.text)
		require.NotNil(t, refusal, c.text)
		assert.Equal(t, http.StatusBadRequest, refusal.Status, c.text)
		assert.Equal(t, c.code, refusal.Code, c.text)
		assert.Equal(t, c.id, string(refusal.ID), c.text)
		assert.Contains(t, refusal.Message, c.cause, c.text)
	}
}

func nested(depth int) string {
	return head + `"id":7,"result":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
}

func batch(length int) string { return "[" + strings.Repeat(ping+",", length-1) + ping + "]" }

func TestDepthAndBatchLimitsAreExact(t *testing.T) {
	parse(t, nested(1000))
	parse(t, batch(256))
	for text, cause := range map[string]string{nested(1001): "MaxDepth", strings.Repeat("[", 100_000): "MaxDepth", batch(257): "MaxBatch"} {
		_, refusal := jsonrpc.Parse([]byte(text), jsonrpc.DefaultLimits)
		require.NotNil(t, refusal)
		assert.Contains(t, refusal.Message, cause)
	}

	deepest := jsonrpc.Limits{Depth: 9999}
	require.NoError(t, deepest.Resolve())
	_, refusal := jsonrpc.Parse([]byte(nested(9999)), deepest)
	assert.Nil(t, refusal)
	_, refusal = jsonrpc.Parse([]byte(nested(20_000)), deepest)
	assert.Contains(t, refusal.Message, "MaxDepth")
}

func TestParseAllocatesOnlyTheBodyAndItsStrings(t *testing.T) {
	// The least of many runs, because the race detector makes sync.Pool drop items at random.
	data, least := []byte(toolCall), 100.0
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, func() { _, _ = jsonrpc.Parse(data, jsonrpc.DefaultLimits) }))
	}
	assert.LessOrEqual(t, least, 4.0)
}

func BenchmarkParse(b *testing.B) {
	for name, text := range map[string]string{"small": toolCall, "1MiB": strings.Replace(toolCall, "é", strings.Repeat("x", 1<<20), 1)} {
		b.Run(name, func(b *testing.B) {
			data := []byte(text)
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				if _, refusal := jsonrpc.Parse(data, jsonrpc.DefaultLimits); refusal != nil {
					b.Fatal(refusal.Message)
				}
			}
		})
	}
}
