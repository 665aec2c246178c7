package middleware_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestAResponseHasAFormThatTheClientAccepts(t *testing.T) {
	const plain, stream = "application/json", "text/event-stream"
	inField(t, []string{revPriming, revStateless}, fieldSetup{}, func(f *field) {
		for accept, want := range map[string][2]string{ // for a quiet call, and for one that notifies
			plain:                               {plain, plain},
			stream:                              {stream, stream},
			"*/*":                               {plain, stream},
			"":                                  {plain, stream},
			"application/*":                     {plain, plain},
			"Text/Event-Stream; charset=utf-8":  {stream, stream},
			"*/*, text/event-stream;q=0":        {plain, plain},
			"application/json, text/plain, */*": {plain, stream},
			"text/html, image/gif, *; q=.2":     {plain, stream},
		} {
			c := f.connectAs(f.client.With("Accept", accept), mcptest.Initialize(f.revision))
			for steps, form := range want {
				r := c.call(work{Text: "ok", Steps: steps, Pause: time.Duration(steps) * time.Second})
				assert.Equal(f, form, r.Header.Get("Content-Type"), accept)
				assert.Equal(f, "ok", f.textOf(r.Reply()), accept)
			}
		}
		for _, accept := range []string{"text/html", "*/*;q=0", "application/json-seq"} {
			f.expectRefusal(f.connect().with("Accept", accept).call(work{}), http.StatusNotAcceptable, plain, accept)
		}
	})
}

func TestAcceptDoesNotMatterWhereTheAnswerComesOnTheStream(t *testing.T) {
	inField(t, []string{revGetFirst}, fieldSetup{}, func(f *field) {
		for _, accept := range []string{"application/json", "text/event-stream", "*/*", "", "text/html"} {
			f.connect().with("Accept", accept).works(accept)
		}
	})
}

func TestOnlyJSONIsTakenHoweverItsTypeIsWritten(t *testing.T) {
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		c := f.connect()
		for _, media := range []string{"application/json; charset=utf-8", `Application/JSON;charset="UTF-8"`, "application/json;", "application/json, application/json"} {
			c.with("Content-Type", media).works(media)
		}
		for _, media := range []string{"", "text/plain", "text/plain;application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=x", "application/jsonp"} {
			f.expectRefusal(c.with("Content-Type", media).call(work{}), http.StatusUnsupportedMediaType, "send application/json", media)
		}
	})
}

func TestARepeatedRevisionHeaderCountsOnce(t *testing.T) {
	inField(t, everyGeneration, fieldSetup{}, func(f *field) {
		c := f.connect()
		withLines := func(lines ...string) caller {
			other := c.with()
			other.Header["Mcp-Protocol-Version"] = lines
			return other
		}
		withLines(f.revision + ", " + f.revision).works("on one line")
		withLines(f.revision, f.revision).works("on two lines")
		for _, other := range []caller{withLines(f.revision + "," + revPlain), withLines(f.revision, revPlain)} {
			for _, r := range []*mcptest.Response{other.call(work{}), other.Get(), other.Do(http.MethodDelete, "")} {
				f.expectRefusal(r, http.StatusBadRequest, "two different values", r.Request.Method)
			}
		}
	})
}

func TestTheSessionsRevisionAppliesWhateverTheHeaderSays(t *testing.T) {
	inField(t, []string{revBatches, revPlain, revPriming}, fieldSetup{}, func(f *field) {
		for _, header := range []string{"", revGetFirst, revBatches, revPlain, revPriming} {
			c := f.connect().with("Mcp-Protocol-Version", header)
			for _, stream := range []*mcptest.Response{c.call(work{Steps: 1}), c.Get()} {
				assert.Equal(f, f.revision, stream.Header.Get("Mcp-Protocol-Version"), header)
				first := stream.Block()
				assert.Equal(f, f.revision == revPriming, first.HasData && first.Data == "", "priming, with %q", header)
			}
			batch := c.Post("[" + f.request("1", work{}) + "]")
			assert.Equal(f, f.revision == revBatches, batch.StatusCode == http.StatusOK, "a batch, with %q", header)
			assert.Equal(f, http.StatusNoContent, c.Do(http.MethodDelete, "").StatusCode, header)
		}
	})
}

func TestAnUnknownRevisionHeaderMattersOnlyAfterInitialize(t *testing.T) {
	inField(t, withSessions, fieldSetup{}, func(f *field) {
		for _, unknown := range []string{"1999-01-01", "2099-01-01", "1.0", "undefined"} {
			c := f.connect()
			other := c.with("Mcp-Protocol-Version", unknown)
			for _, r := range []*mcptest.Response{other.call(work{}), other.Get(), other.Do(http.MethodDelete, "")} {
				f.expectRefusal(r, http.StatusBadRequest, "protocol version", unknown)
			}
			c.works(unknown)

			opened := f.client.With("Mcp-Protocol-Version", unknown).Post(mcptest.Initialize(f.revision))
			assert.Contains(f, string(opened.Reply().Result), f.revision, unknown)
		}
	})
}
