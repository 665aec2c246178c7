package tracing

import (
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

// other stands for every value that has no label of its own.
const other = "_OTHER"

// How many values of one kind get a label of their own. Failures have a budget
// apart, so that made-up names cannot crowd out the ones that work.
const (
	mostSucceeded = 512
	mostFailed    = 64
)

var standardMethods = setOf(`
	initialize ping server/discover completion/complete logging/setLevel subscriptions/listen
	tools/list tools/call prompts/list prompts/get
	resources/list resources/templates/list resources/read resources/subscribe resources/unsubscribe
	tasks/get tasks/list tasks/result tasks/update tasks/cancel
	roots/list sampling/createMessage elicitation/create
	notifications/initialized notifications/cancelled notifications/progress
	notifications/roots/list_changed notifications/tasks/status`)

var standardCodes = setOf(`-32700 -32600 -32601 -32602 -32603 -32002 -32020 -32021 -32022 -32042`)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// labels bounds the values in metrics that a client can choose. Error codes are
// among them: a client answers the server's requests, and tools pass errors on.
type labels struct{ methods, tools, prompts, codes vocabulary }

func (l *labels) subject(s subject, e evidence) subject {
	if !standardMethods[s.method] {
		s.method = l.methods.label(s.method, e)
	}
	switch {
	case !s.named():
		s.target = ""
	case s.key == keyTool:
		s.target = l.tools.label(s.target, e)
	default:
		s.target = l.prompts.label(s.target, e)
	}
	return s
}

func (l *labels) outcome(o outcome) outcome {
	if o.code != "" && !standardCodes[o.code] {
		o.code = l.codes.label(o.code, failed)
		o.errorType = o.code
	}
	return o
}

func revisionLabel(revision string) string {
	if _, ok := protocol.Lookup(revision); !ok && revision != "" {
		return other
	}
	return revision
}

func appendRevisionLabel(attrs []attribute.KeyValue, revision string) []attribute.KeyValue {
	return appendText(attrs, keyRevision, revisionLabel(revision))
}

// vocabulary learns the values that the backend has shown to be real.
type vocabulary struct {
	known sync.Map // of string to struct{}; written under mu

	mu                sync.Mutex
	succeeded, failed int
}

// label returns value if it is known or can be learned now, and otherwise [other].
func (v *vocabulary) label(value string, e evidence) string {
	if _, ok := v.known.Load(value); ok {
		return value
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch _, ok := v.known.Load(value); {
	case ok:
		return value
	case e == succeeded && v.succeeded < mostSucceeded:
		v.succeeded++
	case e == failed && v.failed < mostFailed:
		v.failed++
	default:
		return other
	}
	v.known.Store(value, struct{}{})
	return value
}
