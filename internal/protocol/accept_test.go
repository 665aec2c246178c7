package protocol_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

var (
	both       = protocol.Accept{JSON: true, Stream: true}
	onlyJSON   = protocol.Accept{JSON: true}
	onlyStream = protocol.Accept{Stream: true}
	neither    = protocol.Accept{}
)

var accepts = map[string]protocol.Accept{
	"":                                      both,
	" , ":                                   both,
	"*/*":                                   both,
	"application/json, text/event-stream":   both,
	"text/html, image/gif, *; q=.2":         both,
	"Application/JSON ; charset=utf-8":      onlyJSON,
	"application/*":                         onlyJSON,
	"application/json;q=0.001":              onlyJSON,
	"application/json;q=high":               onlyJSON,
	"*/*;q=0, application/json":             onlyJSON,
	"text/event-stream; Q = 0.000, */*":     onlyJSON,
	"application/json;q=0,application/json": onlyJSON,
	`application/json;x="a;q=0"`:            onlyJSON,
	"text/event-stream":                     onlyStream,
	"text/*, application/*;q=0, */*":        onlyStream,
	"text/html":                             neither,
	"application/jsonl, text/event-streams": neither,
	"application/jſon":                      neither,
	`text/html;x="\",application/json,"`:    neither,
}

func TestMostSpecificRangeDecides(t *testing.T) {
	for line, want := range accepts {
		assert.Equal(t, want, protocol.ParseAccept([]string{line}), line)
	}
	assert.Equal(t, both, protocol.ParseAccept(nil))
	assert.Equal(t, both, protocol.ParseAccept([]string{"application/json", "text/event-stream"}))
}

func TestOnlyAnUnservableClientGets406(t *testing.T) {
	assert.Nil(t, onlyJSON.Check(false))
	assert.Nil(t, onlyStream.Check(false))
	assert.Nil(t, onlyStream.Check(true))
	assert.Equal(t, http.StatusNotAcceptable, onlyJSON.Check(true).Status)
	assert.Equal(t, http.StatusNotAcceptable, neither.Check(false).Status)
}

func TestContentTypeNamesJSONAndNothingElse(t *testing.T) {
	for _, line := range []string{"application/json", " APPLICATION/json ;charset=utf-8", "application/json;", `application/json;a="b,c", application/json`} {
		assert.Nil(t, protocol.CheckContentType([]string{line}), line)
	}
	for _, lines := range [][]string{nil, {""}, {"*/*"}, {"application/jſon"}, {"application/json;a=b, text/plain"}, {"application/json", "text/plain"}} {
		assert.NotNil(t, protocol.CheckContentType(lines), lines)
	}
}

// Order, repetition and the split into lines mean nothing, and a named form is always accepted.
func FuzzAccept(f *testing.F) {
	for line := range accepts {
		f.Add(line, "text/*;q=0")
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		parse := func(lines ...string) protocol.Accept { return protocol.ParseAccept(lines) }
		require.Equal(t, parse(a, b), parse(b, a, b))
		if !strings.Contains(a, `"`) {
			require.Equal(t, parse(a, b), parse(a+","+b))
		}
		require.True(t, parse(a, protocol.MediaJSON).JSON)
		require.True(t, parse(a, protocol.MediaStream).Stream)
		if !strings.Contains(a, "*") && !strings.Contains(strings.ToLower(a), protocol.MediaJSON) {
			require.False(t, parse(a, "text/html").JSON)
		}
		if protocol.CheckContentType([]string{a}) == nil {
			require.True(t, strings.HasPrefix(strings.ToLower(strings.TrimSpace(a)), protocol.MediaJSON))
		}
	})
}
