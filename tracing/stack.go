package tracing

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/gorilla/mux"
)

// stackName is the label that tells the metrics of two stacks apart. It changes at most
// once, from "" to a name, and does not depend on the request: a session may open
// at one route and end at another, or by expiry.
type stackName struct{ name atomic.Pointer[string] }

func (s *stackName) get() string {
	if name := s.name.Load(); name != nil {
		return *name
	}
	return ""
}

// set reports whether it has given a name to a stack that had none.
func (s *stackName) set(name string) bool {
	return name != "" && s.name.CompareAndSwap(nil, &name)
}

// routeName returns the route by which r came, or "". Where gorilla/mux and another
// router stand inside one another, either may be the one that tells stacks apart.
func routeName(r *http.Request) string {
	var pattern string
	if words := strings.Fields(r.Pattern); len(words) > 0 {
		pattern = words[len(words)-1] // without the method
	}
	var host string
	if route := mux.CurrentRoute(r); route != nil {
		host, _ = route.GetHostTemplate() // it fails if the route has none
	}
	template := host + muxPath(r)
	if template != "" && (pattern == "/" || pattern == template) {
		return template
	}
	return strings.TrimSpace(pattern + " " + template)
}

// muxPath returns the path template that gorilla/mux has matched, or "".
func muxPath(r *http.Request) string {
	route := mux.CurrentRoute(r)
	if route == nil {
		return ""
	}
	path, _ := route.GetPathTemplate() // it fails if the route has none
	return path
}
