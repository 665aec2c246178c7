package jsonrpc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

func TestMembersAreFoundAtTheTopLevelOnly(t *testing.T) {
	object := []byte(` { "a" : {"b": 1} , "\u0062" : "x\ny" } `)
	assert.Equal(t, `{"b": 1}`, string(jsonrpc.Member(object, "a")))
	assert.Equal(t, "x\ny", jsonrpc.StringMember(object, "b"))
	assert.Empty(t, jsonrpc.StringMember(object, "a"))
	assert.Nil(t, jsonrpc.Member(object, "A"))
	for _, other := range []string{"", "null", `["a",1]`, `{"a":`, `{"b":?,"a":1}`} {
		assert.Nil(t, jsonrpc.Member([]byte(other), "a"), other)
	}
}

func TestAppendingToAMemberLeavesItsObjectIntact(t *testing.T) {
	object := []byte(`{"a":1,"b":2}`)
	assert.Equal(t, "100", string(append(jsonrpc.Member(object, "a"), "00"...)))
	assert.Equal(t, `{"a":1,"b":2}`, string(object))
}

func TestMembersAreSlicesOfTheirObject(t *testing.T) {
	object := []byte(`{"a" : [1] , "b":"x"}`)
	a, b := jsonrpc.Member(object, "a"), jsonrpc.Member(object, "b")
	assert.Same(t, &object[7], &a[0])
	assert.Same(t, &object[17], &b[0])
	assert.Equal(t, `[1]"x"`, string(a)+string(b))
}
