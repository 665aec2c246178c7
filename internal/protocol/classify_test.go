package protocol_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

func TestClassify(t *testing.T) {
	const modern, legacy = "2026-07-28", "2025-11-25"
	request := func(method, meta string) string {
		return `{"jsonrpc":"2.0","id":7,"method":"` + method + `","params":{"_meta":{` + meta + `}}}`
	}
	version := func(raw string) string { return `"` + jsonrpc.MetaRevision + `":` + raw }
	meta := func(revision string) string {
		return version(`"`+revision+`"`) + `,"` + jsonrpc.MetaCapabilities + `":{}`
	}

	for _, c := range []struct {
		name, header, session, body string
		stateless                   bool
		code                        int
		id                          string
	}{
		{name: "initialize", body: request("initialize", "")},
		{name: "initialize with an unknown header", header: "1999", body: request("initialize", "")},
		{name: "session without a header", session: "s", body: request("ping", "")},
		{name: "session with a repeated header", header: legacy + " ," + legacy + ",", session: "s", body: request("ping", "")},
		{name: "session that repeats its revision in _meta", header: legacy, session: "s", body: request("ping", meta(legacy))},
		{name: "probe on an HTTP+SSE stream", session: "s", body: request("server/discover", meta(modern))},
		{name: "session with an unknown header", header: "1999", session: "s", body: request("ping", ""), code: -32022, id: "7"},
		{name: "two headers", header: legacy + "," + modern, body: request("initialize", ""), code: -32600, id: "7"},

		{name: "stateless", header: modern, body: request("tools/list", meta(modern)), stateless: true},
		{name: "stateless with a session id", header: modern, session: "s", body: request("tools/list", meta(modern)), stateless: true},
		{name: "stateless notification", header: modern, body: `{"jsonrpc":"2.0","method":"n"}`, stateless: true},
		{name: "initialize under the stateless header", header: modern, body: request("initialize", ""), stateless: true, code: -32602, id: "7"},
		{name: "no capabilities comes before a mismatch", header: legacy, body: request("m", version(`"`+modern+`"`)), stateless: true, code: -32602, id: "7"},
		{name: "revision that is no string", body: request("m", version("5")), stateless: true, code: -32602, id: "7"},
		{name: "no header", body: request("m", meta(modern)), stateless: true, code: -32020, id: "7"},
		{name: "a session does not hide a mismatch", header: legacy, session: "s", body: request("m", meta(modern)), stateless: true, code: -32020, id: "7"},
		{name: "mismatch comes before unsupported", header: modern, body: request("m", meta("2099")), stateless: true, code: -32020, id: "7"},
		{name: "unknown revision", header: "2099", body: request("m", meta("2099")), stateless: true, code: -32022, id: "7"},
		{name: "session revision without a session", header: legacy, body: request("m", meta(legacy)), stateless: true, code: -32022, id: "7"},
		{name: "stateless message in a batch", body: "[" + request("m", "") + "," + request("m", meta(modern)) + "]", stateless: true, code: -32600},
		{name: "stateless response", header: modern, body: `{"jsonrpc":"2.0","id":7,"result":{}}`, stateless: true, code: -32600},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := httptest.NewRequest(http.MethodPost, "/", nil)
			r.Header.Set(protocol.HeaderRevision, c.header)
			r.Header.Set(protocol.HeaderSession, c.session)
			body, refusal := jsonrpc.Parse([]byte(c.body), jsonrpc.DefaultLimits)
			require.Nil(t, refusal)

			stateless, refusal := selected(t).Classify(r, body)
			assert.Equal(t, c.stateless, stateless)
			if c.code == 0 {
				assert.Nil(t, refusal)
				return
			}
			require.NotNil(t, refusal)
			assert.Equal(t, http.StatusBadRequest, refusal.Status)
			assert.Equal(t, c.code, refusal.Code)
			assert.Equal(t, c.id, string(refusal.ID))
		})
	}
}
