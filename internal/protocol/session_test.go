package protocol_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

func TestSessionIDsAreRandomAndRecognised(t *testing.T) {
	now := time.UnixMilli(1700000000123)
	id := protocol.NewSessionID("eu-1", now)
	assert.Regexp(t, `^session_eu-1_1700000000123_[0-9a-f]{32}$`, id)
	assert.NotEqual(t, id, protocol.NewSessionID("eu-1", now))
	assert.True(t, protocol.IsSessionID(id))
	for _, other := range []string{"", "a_1_b", "session_a_1", "session__1_b", id + "_1", id + "~s", "session_{a}_1_b", id + strings.Repeat("0", 33)} {
		assert.False(t, protocol.IsSessionID(other), other)
	}
}

func TestDigestIsTheStartOfSHA256(t *testing.T) {
	assert.Equal(t, "ba7816bf8f01", protocol.Digest("abc"))
}

func TestRequestNamesAtMostOneSession(t *testing.T) {
	for _, c := range []struct {
		query   string
		header  []string
		want    string
		refused bool
	}{
		{},
		{query: "sessionid=a&xsessionId=b&sessionId"},
		{header: []string{"", "a", "a"}, want: "a"},
		{query: "x=%zz&sessionId=a%2Fb+c", want: "a/b c"},
		{query: "session%49d=a&sessionId=", header: []string{"a"}, want: "a"},
		{query: "sessionId=%zz", want: "%zz"},
		{query: "sessionId=a;b", want: "a;b"},
		{header: []string{"a", "b"}, refused: true},
		{query: "sessionId=a&sessionId=b", refused: true},
		{query: "sessionId=a", header: []string{"b"}, refused: true},
	} {
		id, refusal := protocol.SessionID(&http.Request{URL: &url.URL{RawQuery: c.query}, Header: http.Header{protocol.HeaderSession: c.header}})
		assert.Equal(t, c.want, id, c)
		assert.Equal(t, c.refused, refusal != nil, c)
	}
}

func TestSessionRefusalsHaveTheStatusClientsActOn(t *testing.T) {
	assert.Equal(t, http.StatusBadRequest, protocol.SessionMissing().Status)
	assert.Equal(t, http.StatusNotFound, protocol.SessionNotFound().Status)
	assert.Nil(t, protocol.SessionNotFound().ID)
	assert.Equal(t, http.StatusServiceUnavailable, protocol.StoreUnavailable().Status)
}

func TestRepeatedSessionIDCountsOnce(t *testing.T) {
	const own = "session_a_1_b"
	for line, want := range map[string]string{
		"a, a": "a", "a,a": "a", "a ,a,\ta": "a", "a,b": "a,b", "a,b, a,b": "a,b", own + "," + own: own,
		"a, b": "", own + ",session_a_1_c": "",
	} {
		for _, lines := range [][]string{{line}, {line, want}} {
			id, ok := protocol.HeaderSessionID(http.Header{protocol.HeaderSession: lines})
			assert.Equal(t, want, id, lines)
			assert.Equal(t, want != "", ok, lines)
		}
	}
}

func TestRepeatedLastEventIDCountsOnce(t *testing.T) {
	for _, lines := range [][]string{{"a"}, {"a", "a"}, {"a, a"}, {"a,a", "", " a"}} {
		id, refusal := protocol.LastEventID(http.Header{protocol.HeaderLastEventID: lines})
		assert.Nil(t, refusal)
		assert.Equal(t, "a", id)
	}
	for _, lines := range [][]string{{"a", "b"}, {"a, b"}} {
		_, refusal := protocol.LastEventID(http.Header{protocol.HeaderLastEventID: lines})
		assert.Contains(t, refusal.Message, "Last-Event-ID has two different values")
	}
}
