package stream

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

func TestANameHoldsTheIDsThatFit(t *testing.T) {
	longest := []byte(`"` + strings.Repeat("x", maxNamedBytes-2) + `"`)
	for _, ids := range [][][]byte{{[]byte("1")}, {[]byte("-7"), []byte(`"é"`)}, {longest}} {
		name := NewName(ids)
		assert.True(t, protocol.IsWord(name), name)
		assert.Equal(t, ids, RequestIDs(name))
	}
	assert.Nil(t, RequestIDs(NewName([][]byte{longest, []byte("1")})))
}

func TestANameThatAClientMadeUpHoldsNoIDs(t *testing.T) {
	for _, note := range []string{"", "null", "{}", "1\n", "1\r", `1,"result":2`, `"open`} {
		assert.Nil(t, RequestIDs(protocol.Random(randomBytes)+nameEncoding.EncodeToString([]byte(note))), note)
	}
	assert.Nil(t, RequestIDs("short"))
	assert.Nil(t, RequestIDs(strings.Repeat("Z", 64)))
}
