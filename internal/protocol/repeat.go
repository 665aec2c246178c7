package protocol

import (
	"iter"
	"net/http"
	"strings"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

// A proxy may send a header twice, and the next one may join the lines with a comma.

// SingleValue returns the one value of a header whose values hold no commas, or
// "" if it has none. It fails if the header has two different values.
func SingleValue(lines []string) (value string, ok bool) {
	if isLone(lines) {
		return TrimSpace(lines[0]), true
	}
	for _, line := range lines {
		for item := range strings.SplitSeq(line, ",") {
			if value, ok = agreed(value, TrimSpace(item)); !ok {
				return "", false
			}
		}
	}
	return value, true
}

// isLone reports whether a header is one line without a comma, as nearly all are.
func isLone(lines []string) bool { return len(lines) == 1 && strings.IndexByte(lines[0], ',') < 0 }

// mostRepeats bounds the work that a line full of commas can cause.
const mostRepeats = 8

// RepeatedValues yields each value that gives line when it is repeated and
// joined by commas, shortest first. It is for headers whose values may hold commas.
func RepeatedValues(line string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !strings.Contains(line, ",") {
			return
		}
		items := strings.Split(line, ",")
		for times := min(len(items), mostRepeats); times > 1; times-- {
			if value, ok := repeatedValue(items, times); ok && !yield(value) {
				return
			}
		}
	}
}

func repeatedValue(items []string, times int) (string, bool) {
	if len(items)%times != 0 {
		return "", false
	}
	size := len(items) / times
	value := TrimSpace(strings.Join(items[:size], ","))
	for i := size; i < len(items); i += size {
		if TrimSpace(strings.Join(items[i:i+size], ",")) != value {
			return "", false
		}
	}
	return value, true
}

// TrimSpace does for HTTP/2 what net/http does only for HTTP/1.
func TrimSpace(line string) string { return strings.Trim(line, " \t") }

// agreed returns the one value that a and b hold, an empty one aside.
func agreed(a, b string) (string, bool) {
	switch {
	case a == "":
		return b, true
	case b == "" || a == b:
		return a, true
	}
	return "", false
}

// Collapse leaves value as the only line of a header that r has, so that later
// readers see what was checked. It copies the headers, which outer layers may be reading.
func Collapse(r *http.Request, name, value string) {
	if lines := r.Header[name]; len(lines) > 1 || len(lines) == 1 && lines[0] != value {
		r.Header = r.Header.Clone()
		r.Header[name] = []string{value}
	}
}

// LastEventID returns the event id that the headers name, or "". A repeated
// value counts once; two different ones are refused.
func LastEventID(header http.Header) (string, *jsonrpc.Refusal) {
	return singleHeader(header[HeaderLastEventID], "Last-Event-ID")
}

// RevisionHeader returns the revision that the headers name, or "". A repeated
// value counts once; two different ones are refused.
func RevisionHeader(header http.Header) (string, *jsonrpc.Refusal) {
	return singleHeader(header[HeaderRevision], "MCP-Protocol-Version")
}

func singleHeader(lines []string, name string) (string, *jsonrpc.Refusal) {
	value, ok := SingleValue(lines)
	if !ok {
		return "", jsonrpc.Refuse(http.StatusBadRequest, jsonrpc.CodeInvalidRequest, "%s has two different values: send one", name)
	}
	return value, nil
}
