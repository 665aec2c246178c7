package jsonrpc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
)

func TestIntegerNeverRounds(t *testing.T) {
	for raw, want := range map[string]string{
		"42": "42", "42.00": "42", "4.2e1": "42", "4200E-2": "42", "-1e+3": "-1000", "-0.0": "0", "0.05e2": "5", "9007199254740993": "9007199254740993",
		"": "", "-": "", "1.": "", ".0": "", "1e": "", "1.5": "", "1e-1": "", "10e-9": "", "1e999999": "", "1.0000000000000000001": "", `"1"`: "",
	} {
		input := []byte(raw)
		got, ok := jsonrpc.Integer(input)
		assert.Equal(t, want, got, raw)
		assert.Equal(t, want != "", ok, raw)
		assert.Equal(t, raw, string(input))
	}
}
