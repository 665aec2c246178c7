package headers_test

import (
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/headers"
)

var sentinel = regexp.MustCompile(`^=\?base64\?(.*)\?=$`)

// What a client encodes by the specification passes, and what passes says the same as the body.
func FuzzHeaderValue(f *testing.F) {
	for _, seed := range [][2]string{
		{"eu", "eu"}, {"é\n", "=?base64?w6kK?="}, {"Hello", "=?base64?SGVsbG8?="}, {"=?base64?=", "=?base64?="}, {"", " "},
		{"42", "42.0"}, {"-0", "0"}, {"1e3", "1000"}, {"true", "true"}, {"9007199254740993", "9007199254740992"}, {"a", "=?base64?YQ\n==?="},
	} {
		f.Add(seed[0], seed[1])
	}
	handler := wrap(f, headers.Options{ParamHeaders: sqlParams}, echo)
	passes := func(argument, header string) bool {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, call(`{"region":`+argument+`}`).with("Mcp-Param-Region", header).inMemory())
		return w.Code == http.StatusOK
	}
	f.Fuzz(func(t *testing.T, text, header string) {
		if !utf8.ValidString(text) {
			return
		}
		quoted, err := json.Marshal(text)
		require.NoError(t, err)
		require.True(t, passes(string(quoted), "=?base64?"+base64.StdEncoding.EncodeToString([]byte(text))+"?="))
		if passes(string(quoted), header) {
			require.Equal(t, text, gatewayReads(t, header))
		}

		var number json.Number
		if json.Unmarshal([]byte(text), &number) == nil && string(number) == text && passes(text, header) {
			inBody, _ := new(big.Rat).SetString(text)
			inHeader, ok := new(big.Rat).SetString(gatewayReads(t, header))
			require.True(t, ok && inBody.IsInt() && inBody.Cmp(inHeader) == 0)
		}
	})
}

func gatewayReads(t *testing.T, header string) string {
	require.Regexp(t, `^[\t -~]*$`, header)
	header = strings.TrimSpace(header)
	match := sentinel.FindStringSubmatch(header)
	if match == nil {
		return header
	}
	decoded, err := base64.StdEncoding.DecodeString(match[1])
	require.NoError(t, err)
	return string(decoded)
}
