package protocol

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// Accept says which forms of response a client takes.
type Accept struct{ JSON, Stream bool }

// ParseAccept reads the Accept header's lines. No header accepts both forms;
// otherwise the most specific range that covers a form decides, and q=0 rules it out.
func ParseAccept(lines []string) Accept {
	if len(lines) == 1 && lines[0] == MediaJSON+", "+MediaStream { // what every SDK sends
		return Accept{JSON: true, Stream: true}
	}
	var json, stream preference
	empty := true
	for _, line := range lines {
		for line != "" {
			var item string
			item, line = cutUnquoted(line, ',')
			media, params := cutUnquoted(item, ';')
			if media = strings.TrimSpace(media); media != "" {
				empty = false
				json.consider(MediaJSON, "application/*", media, params)
				stream.consider(MediaStream, "text/*", media, params)
			}
		}
	}
	return Accept{JSON: empty || json.wanted, Stream: empty || stream.wanted}
}

type preference struct {
	specificity int
	wanted      bool
}

func (p *preference) consider(exact, family, media, params string) {
	var specificity int
	switch {
	case isMedia(media, exact):
		specificity = 3
	case isMedia(media, family):
		specificity = 2
	case media == "*/*" || media == "*": // Java's HttpURLConnection sends the latter
		specificity = 1
	default:
		return
	}
	if specificity > p.specificity {
		*p = preference{specificity: specificity}
	}
	if specificity == p.specificity && !hasZeroWeight(params) {
		p.wanted = true
	}
}

func hasZeroWeight(params string) bool {
	for params != "" {
		var param string
		param, params = cutUnquoted(params, ';')
		if name, value, _ := strings.Cut(param, "="); strings.EqualFold(strings.TrimSpace(name), "q") {
			weight, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			return err == nil && weight == 0
		}
	}
	return false
}

// cutUnquoted cuts s at the first sep that is outside a quoted string.
func cutUnquoted(s string, sep byte) (before, after string) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == sep && !quoted:
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}

// Check refuses a client that accepts neither form, or no stream where only a stream will do.
func (a Accept) Check(needsStream bool) *jsonrpc.Refusal {
	switch {
	case needsStream && !a.Stream:
		return jsonrpc.Refuse(http.StatusNotAcceptable, jsonrpc.CodeInvalidRequest, "Accept must allow %s", MediaStream)
	case !a.JSON && !a.Stream:
		return jsonrpc.Refuse(http.StatusNotAcceptable, jsonrpc.CodeInvalidRequest, "Accept must allow %s or %s", MediaJSON, MediaStream)
	}
	return nil
}
