package headers_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpsse/mcpsse/headers"
)

var declared = map[string]map[string][]string{
	"sql":   {"Region": {"region"}, "tenant-ID": {"auth", "tenant"}},
	"twins": {"Lower": {"in", "x"}, "Upper": {"in", "X"}, "Other": {"out", "x"}},
}

func sqlParams(_ *http.Request, tool string) map[string][]string { return declared[tool] }

func mismatch(cause string) refusal { return refusal{400, -32020, "7", cause} }

func TestMethodHeaderMustMatchTheBody(t *testing.T) {
	const name = "Mcp-Method"
	server, list := serve(t, headers.Options{}), stateless("tools/list", "")
	assertPass(t, server, list, list.with(name, "tools/list", "tools/list"),
		list.with(name).with("mcp-method", "tools/list"), list.with(name).with("MCP-METHOD", "tools/list"))
	mismatch(name).assert(t, server, list.with(name), list.with(name, ""), list.with(name, "prompts/list"), list.with(name, "TOOLS/LIST"),
		list.with(name, "tools/list", "tools/call"), list.with(name, "=?base64?dG9vbHMvbGlzdA==?="))
}

func TestNotificationMayOmitItsHeadersButNotLie(t *testing.T) {
	server, r := serve(t, headers.Options{}), post(notification).with("Mcp-Protocol-Version", "2026-07-28")
	assertPass(t, server, r, r.with("Mcp-Method", "notifications/initialized"))
	refusal{400, -32020, "", "Mcp-Method"}.assert(t, server, r.with("Mcp-Method", "ping"))
	r.body = `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"sql"}}`
	refusal{400, -32600, "", `no "id"`}.assert(t, server, r)
}

func TestNameHeaderMustMatchTheBody(t *testing.T) {
	const name = "Mcp-Name"
	server := serve(t, headers.Options{})
	for method, key := range map[string]string{"tools/call": "name", "prompts/get": "name", "resources/read": "uri"} {
		plain, wide := stateless(method, `"`+key+`":"a\/b",`), stateless(method, `"`+key+`":"é",`)
		assertPass(t, server, plain.with(name, "a/b"), plain.with(name, "=?base64?YS9i?="), wide.with(name, "=?base64?w6k=?="))
		mismatch(name).assert(t, server, plain, plain.with(name, ""), plain.with(name, "A/B"), plain.with(name, "a/b", "c"), wide.with(name, "é"))
	}
	assertPass(t, server, stateless("acme/get", "").with(name, "an extension's business"))
}

func TestSpaceAroundAValueIsIgnoredOverHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(wrap(t, headers.Options{}, echo))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	assertPass(t, server, call("{}").with("Mcp-Name", "  sql\t"))
}

func TestMetaIsCheckedBeforeAnyMismatch(t *testing.T) {
	server := serve(t, headers.Options{})
	refusal{400, -32602, "7", "_meta"}.assert(t, server, post(ping).with("Mcp-Protocol-Version", "2026-07-28").with("Mcp-Method", "other"))
	mismatch("MCP-Protocol-Version").assert(t, server,
		call("{}").with("Mcp-Protocol-Version"), call("{}").with("Mcp-Protocol-Version", "2025-11-25"))
}

func TestHeaderThatIsPresentMustMatchInAnyRevision(t *testing.T) {
	const sql = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"sql","arguments":{"region":"eu"}}}`
	for _, sessionless := range []bool{false, true} {
		server := serve(t, headers.Options{ParamHeaders: sqlParams, Sessionless: sessionless})
		for _, r := range []request{post(sql), post(sql).at("?sessionId=s"), post(sql).with("Mcp-Session-Id", "s").with("Mcp-Protocol-Version", "2025-11-25")} {
			assertPass(t, server, r, r.with("Mcp-Method", "tools/call"), r.with("Mcp-Name", "sql"), r.with("Mcp-Param-Region", "eu"))
			for _, name := range []string{"Mcp-Method", "Mcp-Name", "Mcp-Param-Region", "Mcp-Param-Tenant-Id"} {
				mismatch("mismatch: "+name[:8]).assert(t, server, r.with(name, "other"), r.with(name, ""))
			}
		}
		mismatch("has no name").assert(t, server, post(ping).with("Mcp-Name", "sql"), stateless("tools/list", "").with("Mcp-Name", "sql"))
		mismatch("params.uri").assert(t, server,
			post(`{"jsonrpc":"2.0","id":7,"method":"resources/subscribe","params":{"uri":"a"}}`).with("Mcp-Name", "b"))

		batch := func(second string) request { return post("[" + sql + "," + second + "]") }
		assertPass(t, server, batch(sql).with("Mcp-Method", "tools/call").with("Mcp-Name", "sql, sql").with("Mcp-Param-Region", "eu"))
		refusal{400, -32020, "", "header mismatch"}.assert(t, server,
			batch(ping).with("Mcp-Method", "tools/call"), batch(strings.Replace(sql, "sql", "whoami", 1)).with("Mcp-Name", "sql"),
			batch(strings.Replace(sql, "eu", "us", 1)).with("Mcp-Param-Region", "eu"),
			post(answer).with("Mcp-Method", "ping"), post(notification).with("Mcp-Name", "sql"))
	}
}

func TestNameHeaderMirrorsTheTaskID(t *testing.T) {
	const name = "Mcp-Name"
	server := serve(t, headers.Options{})
	for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
		r := stateless(method, `"taskId":"t1",`)
		inSession := post(`{"jsonrpc":"2.0","id":7,"method":"` + method + `","params":{"taskId":"t1"}}`)
		assertPass(t, server, r.with(name, "t1"), r.with(name, "=?base64?dDE=?="), inSession, inSession.with(name, "t1"))
		mismatch("params.taskId").assert(t, server, r.with(name, "t2"), inSession.with(name, "t2"))
		mismatch("is missing").assert(t, server, r)
		refusal{400, -32600, "7", "only in case"}.assert(t, server, stateless(method, `"taskId":"t1","taskID":"t2",`).with(name, "t1"))
	}
}

func TestParamHeaderMustMatchItsArgument(t *testing.T) {
	server := serve(t, headers.Options{ParamHeaders: sqlParams})
	for _, c := range []struct{ argument, header, cause string }{
		{`"us-west1"`, "us-west1", ""},
		{`"a, b"`, "a, b", ""},
		{`"\u0061\t\"b"`, "a\t\"b", ""},
		{`""`, "", ""},
		{`""`, "=?base64??=", ""},
		{`"Hello, 世界"`, "=?base64?SGVsbG8sIOS4lueVjA==?=", ""},
		{`" a\n"`, "=?base64?IGEK?=", ""},
		{`"=?base64?YQ==?="`, "=?base64?PT9iYXNlNjQ/WVE9PT89?=", ""},
		{`"=?base64?YQ=="`, "=?base64?YQ==", ""},
		{`"=?base64?="`, "=?base64?=", ""},
		{`"YQ=="`, "YQ==", ""},
		{`true`, "true", ""},
		{`false`, "false", ""},
		{`42`, "42", ""},
		{`42.0`, "42", ""},
		{`42`, "4.2e1", ""},
		{`42`, "=?base64?NDI=?=", ""},
		{`-0`, "0", ""},
		{`-9007199254740991`, "-9007199254740991", ""},

		{`"eu"`, "EU", "differs"},
		{`" a"`, " a", "differs"},
		{`"42"`, "42.0", "differs"},
		{`"a"`, "=?BASE64?YQ==?=", "differs"},
		{`"=?base64?YQ==?="`, "=?base64?YQ==?=", "differs"},
		{`true`, "True", "differs"},
		{`42`, "43", "differs"},
		{`42`, "042", "differs"},
		{`42`, "+42", "differs"},
		{`42`, "42.0000000000000001", "differs"},
		{`0`, "", "differs"},
		{`"é"`, "é", "ASCII"},
		{`"Hello"`, "=?base64?SGVsbG8?=", "Base64"},
		{`"Hello"`, "=?base64?SGVs!!!bG8=?=", "Base64"},
		{`"Hello"`, "=?base64?SGVsbG9=?=", "Base64"},
		{`9007199254740993`, "9007199254740993", "can mirror only"},
		{`1e60`, "1e60", "can mirror only"},
		{`1.5`, "1.5", "can mirror only"},
		{`["a"]`, `["a"]`, "can mirror only"},
		{`null`, "null", "left out"},
	} {
		r := call(`{"query":"q","region":`+c.argument+`}`).with("Mcp-Param-Region", c.header)
		if c.cause == "" {
			assertPass(t, server, r)
		} else {
			mismatch(c.cause).assert(t, server, r)
		}
	}
}

func TestParamHeaderIsSentExactlyWhenItsArgumentIs(t *testing.T) {
	const name = "Mcp-Param-Tenant-Id"
	server, nested := serve(t, headers.Options{ParamHeaders: sqlParams}), call(`{"auth":{"tenant":""}}`)
	assertPass(t, server, nested.with(name, ""))
	mismatch(`"auth.tenant", is missing`).assert(t, server, nested)
	mismatch("two different").assert(t, server, nested.with(name, "", "other"))
	for _, arguments := range []string{`null`, `[]`, `{}`, `{"tenant":"t"}`, `{"auth":"t"}`, `{"auth":[{"tenant":"t"}]}`, `{"auth":{"tenant":null}}`} {
		assertPass(t, server, call(arguments))
		mismatch("left out").assert(t, server, call(arguments).with(name, "t"))
	}
}

func TestUndeclaredParamHeadersAreIgnored(t *testing.T) {
	assertPass(t, serve(t, headers.Options{}), call(`{"region":"eu"}`).with("Mcp-Param-Region", "us"))
	assertPass(t, serve(t, headers.Options{ParamHeaders: sqlParams}), call(`{}`).with("Mcp-Param-Other", "é"),
		stateless("prompts/get", `"name":"sql","arguments":{"region":"eu"},`).with("Mcp-Name", "sql"))
}

func TestArgumentCannotHideFromItsHeader(t *testing.T) {
	server := serve(t, headers.Options{ParamHeaders: sqlParams})
	mismatch("only in case").assert(t, server, call(`{"Region":"us"}`), call(`{"\u0052egion":"us"}`),
		call(`{"region":"eu","REGION":"us"}`).with("Mcp-Param-Region", "eu"), call(`{"Auth":{"tenant":"t"}}`), call(`{"auth":{"Tenant":"t"}}`))
	mismatch("is missing").assert(t, server, call(`{"\u0072egion":"us"}`))
	refusal{400, -32600, "7", "duplicate"}.assert(t, server, call(`{"region":"eu","region":"us"}`).with("Mcp-Param-Region", "eu"))
	assertPass(t, server, call(`{"query":1,"Query":2,"other":{"Region":"us"}}`))
}

func TestDeclaredPropertiesMayDifferOnlyInCase(t *testing.T) {
	server := serve(t, headers.Options{ParamHeaders: sqlParams})
	twins := func(arguments string) request {
		return stateless("tools/call", `"name":"twins","arguments":`+arguments+`,`).with("Mcp-Name", "twins")
	}
	assertPass(t, server, twins(`{"in":{"x":1,"X":2}}`).with("Mcp-Param-Lower", "1").with("Mcp-Param-Upper", "2"))
	mismatch("only in case").assert(t, server, twins(`{"out":{"X":2}}`))
}
