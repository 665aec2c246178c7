package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheOutcomeOfAResponseIsFoundInEverySpelling(t *testing.T) {
	for _, test := range []struct{ id, rest, outcome string }{
		{`1`, `"result":{}`, outcomeOK},
		{`"a,\"result\":"`, `"result":{}`, outcomeOK},
		{`"a,"`, `"error":{"code":1,"data":{"a":1,"result":{}}}`, outcomeError},
		{`1`, `"result":{"content":[{"text":"isError"}],"isError":false}`, outcomeOK},
		{`1`, `"result":{"isError": true}`, outcomeToolError},
		{`1`, `"result":{"is\u0045rror":true}`, outcomeToolError},
		{`1`, `"result":{"resultType":"task","taskId":"t"}`, outcomeTask},
		{`1`, `"result":{"resultType":"input_required"}`, outcomeInputRequired},
	} {
		id, ended := parseResponse([]byte(`{"jsonrpc":"2.0","id":` + test.id + "," + test.rest + "}"))
		assert.Equal(t, test.id, string(id), test.rest)
		assert.Equal(t, test.outcome, ended.outcome, test.rest)
	}
}
