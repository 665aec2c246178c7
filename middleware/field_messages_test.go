package middleware_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func indented(body string) string {
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(body), "", "\t")
	return out.String()
}

// spellings rewrite a compact message as other programs write it.
var spellings = map[string]func(string) string{
	"indented":          func(s string) string { return "\n" + indented(s) + "\n" },
	"CRLF":              func(s string) string { return strings.ReplaceAll(indented(s)+"\n", "\n", "\r\n") },
	"a byte order mark": func(s string) string { return "\ufeff" + s },
	"escaped slashes":   func(s string) string { return strings.ReplaceAll(s, "/", `\/`) },
	"null members":      func(s string) string { return `{"result":null,"error":null,` + s[1:] },
	"UTF-16": func(s string) string {
		data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+s+"\r\n")))
		return string(data)
	},
	"sorted keys": func(s string) string {
		var members map[string]json.RawMessage
		_ = json.Unmarshal([]byte(s), &members)
		data, _ := json.Marshal(members)
		return string(data)
	},
	"every character escaped": func(s string) string {
		return regexp.MustCompile(`"[^"]*"`).ReplaceAllStringFunc(s, func(quoted string) string {
			escaped := `"`
			for _, unit := range utf16.Encode([]rune(quoted[1 : len(quoted)-1])) {
				escaped += fmt.Sprintf(`\u%04X`, unit)
			}
			return escaped + `"`
		})
	},
}

func TestEverySpellingOfABodyHasTheResultOfTheCompactOne(t *testing.T) {
	const text = "é/😀"
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		for name, spell := range spellings {
			c := f.connectAs(f.client, spell(mcptest.Initialize(f.revision)))
			assert.Equal(f, text, f.textOf(c.send(spell(f.request("7", work{Text: text}))).Reply()), name)
		}
		// JavaScript writes this for a string that was cut inside an emoji.
		halved := strings.Replace(f.request("7", work{Text: text}), "😀", `\ud83d`, 1)
		assert.Equal(f, "é/\ufffd", f.textOf(f.connect().send(halved).Reply()))
	})
}

func TestParamsThatSayNothingAreAsGoodAsNone(t *testing.T) {
	inField(t, withSessions, fieldSetup{}, func(f *field) {
		c := f.connect()
		for _, params := range []string{"null", "[]", "{}", `{"cursor":null}`, `{"_meta":null}`, `{"_meta":{}}`} {
			assert.Contains(f, string(c.send(mcptest.Request("1", "tools/list", params)).Reply().Result), `"work"`, params)
		}
	})
}

func TestABodyThatIsNoMessageIsRefusedWithItsCause(t *testing.T) {
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		c := f.connect()
		for _, bad := range []struct {
			body, cause, id string
			code            int
		}{
			{`{"jsonrpc":"2.0","id":7,"method":5}`, `"method"`, "7", -32600},
			{`{"method":["ping"],"jsonrpc":"2.0","id":"a"}`, `"method"`, `"a"`, -32600},
			{`{"jsonrpc":"2.0","id":7,"method":"ping","params":"x"}`, `"params"`, "7", -32600},
			{`{"jsonrpc":2.0,"id":7,"method":"ping"}`, `"jsonrpc"`, "7", -32600},
			{`{"jsonrpc":"2.0","id":null,"method":"ping"}`, `"id"`, "", -32600},
			{`{"jsonrpc":"2.0","id":1.5,"method":"ping"}`, `"id"`, "", -32600},
			{`{"test":"data"}`, `"jsonrpc"`, "", -32600},
			{`[]`, "empty", "", -32600},
			{`null`, "object", "", -32600},
			{`"{}"`, "object", "", -32600},
			{"", "empty", "", -32700},
			{"\r\n", "empty", "", -32700},
			{`'{jsonrpc:2.0}'`, "invalid JSON", "", -32700},
		} {
			for _, client := range []*mcptest.Client{c.Client, f.client} {
				reply := f.expectRefusal(client.Post(bad.body), http.StatusBadRequest, bad.cause, bad.body)
				assert.Equal(f, bad.code, reply.Error.Code, bad.body)
				assert.Equal(f, bad.id, string(reply.ID), bad.body)
			}
		}
		c.works("afterwards")
	})
}

func TestOnlyOneRevisionServesABatch(t *testing.T) {
	inField(t, []string{revBatches, revPlain, revPriming, revStateless}, fieldSetup{}, func(f *field) {
		r := f.connect().Post("[" + f.request("1", work{Text: "a"}) + "," + f.request("2", work{Text: "b"}) + "]")
		if f.revision != revBatches {
			assert.Equal(f, -32600, f.expectRefusal(r, http.StatusBadRequest, "batch", "").Error.Code)
			return
		}
		var replies []mcptest.Message
		require.NoError(f, json.Unmarshal([]byte(r.Text()), &replies))
		texts := map[string]string{}
		for _, reply := range replies {
			texts[string(reply.ID)] = f.textOf(reply)
		}
		assert.Equal(f, map[string]string{"1": "a", "2": "b"}, texts)
	})
}

var awkwardIDs = []string{
	`0`, `-1`, `9007199254740993`, `9223372036854775807`, `18446744073709551615`, `-123456789012345678901234567890`,
	`1.0`, `1e2`, `""`, `"7"`, `"null"`, `"\u0041\n<é>"`,
}

func TestAnIDComesBackAsItWasSent(t *testing.T) {
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		c := f.connect()
		for _, id := range awkwardIDs {
			for _, w := range []work{{}, {Steps: 1}, {Fail: true}} {
				assert.Equal(f, id, string(c.send(f.request(id, w)).Reply().ID))
			}
		}
	})
}

func TestASubscriptionIsNamedByTheIDThatWasSent(t *testing.T) {
	inField(t, []string{revStateless}, fieldSetup{}, func(f *field) {
		streams := map[string]*mcptest.Response{}
		expectNamed := func(id string, object json.RawMessage) {
			var named struct {
				Meta map[string]json.RawMessage `json:"_meta"`
			}
			require.NoError(f, json.Unmarshal(object, &named))
			assert.Equal(f, id, string(named.Meta["io.modelcontextprotocol/subscriptionId"]))
		}
		for _, id := range awkwardIDs {
			streams[id] = f.client.Stateless(id, "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
			expectNamed(id, streams[id].Message().Params)
			// The SDK itself ends one that asks for nothing.
			expectNamed(id, f.client.Stateless(id, "subscriptions/listen", `{"notifications":{}}`).Reply().Result)
		}
		for _, change := range []func(){f.announce, func() { f.sdk.RemoveTools("work") }} {
			change()
			for id, stream := range streams {
				expectNamed(id, stream.Message().Params)
			}
		}
		go f.stack.Shutdown(f.Context()) //nolint:errcheck // the results show what it has done
		for id, stream := range streams {
			expectNamed(id, stream.Reply().Result)
		}
	})
}

func TestOverlappingCallsWithOneIDEachGetTheirOwnResult(t *testing.T) {
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		c := f.connect()
		slow := c.call(work{Text: "slow", Steps: 1, Pause: 5 * time.Second})
		assert.Equal(f, "quick", f.textOf(c.call(work{Text: "quick"}).Reply()))
		assert.Equal(f, "slow", f.textOf(slow.Reply()))
	})
}

func TestWhatNeedsNoResponseGetsExactly202AndNoBody(t *testing.T) {
	inField(t, withSessions, fieldSetup{}, func(f *field) {
		c := f.connect()
		for _, body := range []string{
			`{"jsonrpc":"2.0","method":"notifications/initialized"}`,
			mcptest.Notification("notifications/cancelled", `{"requestId":99}`),
			mcptest.Notification("notifications/unheard_of", "{}"),
			`{"jsonrpc":"2.0","id":99,"result":{}}`,
			`{"jsonrpc":"2.0","id":99,"error":{"code":-1,"message":"no"}}`,
		} {
			r := c.Post(body)
			assert.Equal(f, http.StatusAccepted, r.StatusCode, body)
			assert.Empty(f, r.Text(), body)
			assert.Empty(f, r.Header.Get("Content-Type"), body)
		}
		c.works("afterwards")
	})
}

func TestNoMessageHoldsWhatAParserCouldTakeForALineEnd(t *testing.T) {
	const ends = "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029" // those of Python's splitlines
	const text = "a" + ends + "\n\ndata: b"
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		c := f.connect()
		for _, fail := range []bool{false, true} {
			r := c.send(f.request("\"\u0085\u2028\"", work{Text: text, Steps: 1, Fail: fail}))
			var messages []mcptest.Message
			for len(messages) < 2 {
				if data := r.Event().Data; data != "" {
					assert.False(f, strings.ContainsAny(data, ends), "%q", data)
					messages = append(messages, mcptest.Message{})
					require.NoError(f, json.Unmarshal([]byte(data), &messages[len(messages)-1]))
				}
			}
			assert.Contains(f, f.textOf(messages[1]), text)
		}
	})
}

func TestEveryNotificationOfAQuickToolComesBeforeItsResponse(t *testing.T) {
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		c := f.connect()
		for _, w := range []work{{Text: "ok", Steps: 1}, {Text: "ok", Steps: 200}, {Text: "ok", Steps: 3, Fail: true}} {
			r := c.call(w)
			f.expectSteps(r, 1, w.Steps)
			assert.Contains(f, f.textOf(r.Message()), "ok")
		}
	})
}
