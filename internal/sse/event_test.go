package sse_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gosse "github.com/tmaxmax/go-sse"

	"github.com/mcpsse/mcpsse/internal/sse"
)

func TestExactBytesOfAnEvent(t *testing.T) {
	for want, event := range map[string]sse.Event{
		"id: s_1\nevent: message\ndata: {}\n\n":                        {ID: []byte("s_1"), Type: "message", Data: []byte("{}")},
		"id: s_1\ndata: \nretry: 5000\n\n":                             {ID: []byte("s_1"), Retry: 5 * time.Second},
		"event: close\ndata: {\"status\":\"closed\"}\nretry: 5000\n\n": {Type: "close", Data: []byte(`{"status":"closed"}`), Retry: 5 * time.Second},
		"data: \n\n":                              {},
		"data:  a\ndata: \n\n":                    {Data: []byte(" a\n")},
		"data: a\ndata: b\ndata: c\ndata: d\n\n":  {Data: []byte("a\nb\r\nc\rd")},
		"data: a\ndata: \ndata: event: close\n\n": {Data: []byte("a\n\nevent: close")},
	} {
		assert.Equal(t, "before"+want, string(event.Append([]byte("before"))))
	}
}

func TestExactBytesOfBlocksThatAreNoEvents(t *testing.T) {
	assert.Equal(t, ":\n\n", sse.KeepAlive)
	assert.Equal(t, "retry: 1500\n\n", string(sse.AppendRetry(nil, 1500*time.Millisecond)))
	assert.Equal(t, "retry: 1\n\n", string(sse.AppendRetry(nil, time.Microsecond)), "zero would mean a reconnect loop")
	assert.Equal(t, ": lost\n: data: x\n\n", string(sse.AppendComment(nil, "lost\rdata: x")))
}

var typical = sse.Event{ID: []byte("session_a_1_b_42"), Type: "message", Data: bytes.Repeat([]byte("x"), 150)}

func TestEncodingIntoABufferAllocatesNothing(t *testing.T) {
	buffer := make([]byte, 0, 512)
	assert.Zero(t, testing.AllocsPerRun(100, func() { buffer = typical.Append(buffer[:0]) }))
}

func BenchmarkEventAppend(b *testing.B) {
	var buffer []byte
	b.ReportAllocs()
	for b.Loop() {
		buffer = typical.Append(buffer[:0])
	}
}

// An independent parser reads back the events that were written and no others, whatever they hold.
func FuzzRoundTrip(f *testing.F) {
	for _, seed := range []string{"", "{}", " a ", "\n", "\r", "a\r\n\r\nid: 9", "\r\r\n\n", "\ufeffa", ":\x00\xff", "a\u2028b", "\n\nevent: close\ndata: x\n\n"} {
		f.Add(seed, seed, uint16(len(seed)))
	}
	lineEnds := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	f.Fuzz(func(t *testing.T, data, comment string, retry uint16) {
		first := sse.Event{ID: []byte("s_1"), Type: "message", Data: []byte(data), Retry: time.Duration(retry) * time.Millisecond}
		second := sse.Event{ID: []byte("s_2"), Data: []byte("end")}
		stream := first.Append(sse.AppendComment(nil, comment))
		stream = second.Append(sse.AppendRetry(append(stream, sse.KeepAlive...), time.Second))
		require.Equal(t, data, string(first.Data))

		var got []gosse.Event
		for event, err := range gosse.Read(bytes.NewReader(stream), &gosse.ReadConfig{MaxEventSize: 2 * len(stream)}) {
			require.NoError(t, err)
			got = append(got, event)
		}
		require.Equal(t, []gosse.Event{
			{LastEventID: "s_1", Type: "message", Data: lineEnds.Replace(data)},
			{LastEventID: "s_2", Data: "end"},
		}, got)
	})
}
