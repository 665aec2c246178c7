package stream

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/store"
)

func TestALeaseIsRestoredOnlyIfARollbackHasTakenItUnanswered(t *testing.T) {
	lease := store.Lease{ID: "lease", Note: []byte("6\n7")}
	response := []store.Event{{Data: []byte(`{"jsonrpc":"2.0","id":7,"result":{}}`)}}
	for name, c := range map[string]struct {
		pages []store.Page
		lost  bool
	}{
		"it is gone":                   {[]store.Page{{RolledBack: true}}, true},
		"the jump is on a later page":  {[]store.Page{{More: true}, {RolledBack: true}}, true},
		"the end is on a later page":   {[]store.Page{{RolledBack: true, More: true}, {}}, true},
		"it is still open":             {[]store.Page{{RolledBack: true, Open: []store.Lease{lease}}}, false},
		"it is answered":               {[]store.Page{{RolledBack: true, More: true}, {Events: response}}, false},
		"it was cancelled long before": {[]store.Page{{}, {RolledBack: true}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var owed owedCalls
			lost := owed.update(&store.Page{Open: []store.Lease{lease}})
			for _, page := range c.pages {
				lost = append(lost, owed.update(&page)...)
			}
			assert.Equal(t, c.lost, len(lost) == 1, lost)
		})
	}
}
