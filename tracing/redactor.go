package tracing

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

// The most bytes of a client's text that a span keeps.
const (
	longestName = 128 // MCP's own limit for the name of a tool
	longestText = 1024
)

// ownSessionID matches the core's session ids, also inside an event id and
// when clipping has cut the random part short.
var ownSessionID = regexp.MustCompile(`session_[A-Za-z0-9-]{1,64}_[0-9]{10,}_[0-9a-f]+`)

// redactor makes text from outside fit for a span: short, valid UTF-8 (or OTLP
// drops the whole batch), and free of session ids.
type redactor struct{ reveal bool }

func (r redactor) name(text string) string { return r.clean(text, longestName) }

func (r redactor) text(text string) string { return r.clean(text, longestText) }

func (r redactor) clean(text string, longest int) string {
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	text = strings.ToValidUTF8(text, "?")
	if r.reveal || !strings.Contains(text, "session_") {
		return text
	}
	return ownSessionID.ReplaceAllStringFunc(text, protocol.Digest)
}

func (r redactor) sessionID(id string) string {
	if r.reveal {
		return r.text(id)
	}
	return protocol.Digest(id)
}

// query also hides the ids of other servers, which only their key gives away, and always hides tokens.
func (r redactor) query(query string) string {
	var kept strings.Builder
	for pair := range strings.SplitSeq(query, "&") {
		if kept.Len() > longestText {
			break
		}
		if kept.Len() > 0 {
			kept.WriteByte('&')
		}
		switch key, value, _ := strings.Cut(pair, "="); {
		case value == "":
		case strings.HasSuffix(foldKey(key), "token"):
			pair = key + "=REDACTED"
		case !r.reveal && (isSessionKey(key) || isEventKey(key)):
			pair = key + "=" + protocol.Digest(unescape(value))
		}
		kept.WriteString(pair)
	}
	return r.text(kept.String())
}

// querySession returns the session id in a query, or "".
func querySession(query string) string {
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); isSessionKey(key) {
			return unescape(value)
		}
	}
	return ""
}

// MCP's SDKs write sessionId, sessionid and session_id, and EventSource
// polyfills put lastEventId in the query.
func isSessionKey(key string) bool { return strings.HasSuffix(foldKey(key), "sessionid") }

func isEventKey(key string) bool { return strings.HasSuffix(foldKey(key), "eventid") }

var dropSeparators = strings.NewReplacer("_", "", "-", "")

func foldKey(key string) string { return dropSeparators.Replace(strings.ToLower(unescape(key))) }

func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}
