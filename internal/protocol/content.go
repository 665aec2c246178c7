package protocol

import (
	"net/http"
	"strings"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// CheckContentType refuses a POST unless its Content-Type lines name JSON and
// nothing else. A missing type is refused too: a page can send that to any
// site without a preflight. Parameters are ignored, since JSON defines none.
func CheckContentType(lines []string) *jsonrpc.Refusal {
	if isJSON(lines) {
		return nil
	}
	return jsonrpc.Refuse(http.StatusUnsupportedMediaType, jsonrpc.CodeInvalidRequest,
		"Content-Type is %q: send %s", jsonrpc.Clip(strings.Join(lines, ", ")), MediaJSON)
}

func isJSON(lines []string) bool {
	if len(lines) == 1 && lines[0] == MediaJSON { // what every SDK sends
		return true
	}
	for _, line := range lines {
		for more := true; more; more = line != "" {
			var item string
			item, line = cutUnquoted(line, ',')
			if media, _ := cutUnquoted(item, ';'); !isMedia(strings.Trim(media, " \t"), MediaJSON) {
				return false
			}
		}
	}
	return len(lines) > 0
}

// isMedia compares in ASCII: the lengths rule out letters such as ſ, which Unicode folds to s.
func isMedia(text, media string) bool {
	return len(text) == len(media) && strings.EqualFold(text, media)
}
