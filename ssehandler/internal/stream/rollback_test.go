package stream

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/store"
)

func TestAResponseIsLeftOutOnlyIfARollbackMayHaveTakenTheFirst(t *testing.T) {
	const cursor = 10
	for name, c := range map[string]struct {
		page   store.Page
		repeat bool
	}{
		"it was lost":                   {store.Page{Kept: 9}, true},
		"it was kept":                   {store.Page{Kept: 10}, false},
		"later ones were kept too":      {store.Page{Kept: 11, Events: []store.Event{{Seq: 11}}}, false},
		"two rollbacks before the read": {store.Page{Kept: 1001, Events: []store.Event{{Seq: 1001}}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			var r responses
			now, data := time.Now(), []byte(`{"jsonrpc":"2.0","id":7,"result":{}}`)
			assert.False(t, r.isRepeat(store.Event{Seq: cursor, Data: data}, now))
			r.rollBack(lastKept(&c.page, cursor), now)
			assert.Equal(t, c.repeat, r.isRepeat(store.Event{Seq: 2001, Data: data}, now))
		})
	}
}
