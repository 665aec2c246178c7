package e2e

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestCurlOpensAStreamAndResumesItWithLastEventIDAlone(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not on PATH")
	}
	url := strings.Replace(startFull(t).URL, "127.0.0.1", "localhost", 1)
	// curl returns a func that gives the id of the next event, and one that ends curl.
	curl := func(args ...string) (nextID func() string, stop func()) {
		ctx, cancel := context.WithTimeout(t.Context(), mcptest.Patience)
		cmd := exec.CommandContext(ctx, "curl", append(args, "--noproxy", "*", "-sN", url+"/sse")...)
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		lines := bufio.NewScanner(stdout)
		nextID = func() string {
			for lines.Scan() {
				if id, ok := strings.CutPrefix(lines.Text(), "id: "); ok {
					return id
				}
			}
			return "the stream has ended"
		}
		return nextID, func() { cancel(); _ = cmd.Wait() }
	}
	announce := func() {
		require.Nil(t, mcptest.NewClient(t, url).Stateless("1", "tools/call", `{"name":"announce"}`).Reply().Error)
	}

	nextID, stop := curl()
	session, ok := strings.CutSuffix(nextID(), "_0")
	require.True(t, ok)
	announce()
	assert.Equal(t, session+"_1", nextID())
	stop()

	announce()
	announce()
	nextID, stop = curl("-H", "Last-Event-ID: "+session+"_1")
	defer stop()
	assert.Equal(t, session+"_2", nextID())
	assert.Equal(t, session+"_3", nextID())
	announce()
	assert.Equal(t, session+"_4", nextID())
}

func TestASignalLetsRunningCallsOfEveryGenerationFinish(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			server := startFull(t)
			client := mcptest.NewClient(t, server.URL)
			session := client.Session("2025-11-25")
			listening := session.Get()
			getFirst, stream := client.GetFirst()
			getFirst.Post(mcptest.Initialize("2024-11-05"))
			require.Nil(t, stream.Reply().Error)

			question := session.Post(mcptest.Request("2", "tools/call", `{"name":"confirm"}`))
			asked := question.Message()
			call := mcptest.Request("1", "tools/call", countParams(10, 50))
			getFirst.Post(call)
			calls := []*mcptest.Response{stream, session.Post(call), client.Stateless("1", "tools/call", countParams(10, 50))}
			require.NoError(t, server.Signal(signal))

			assert.True(t, strings.HasSuffix(listening.Text(), "\n\nretry: 5000\n\n"))
			session.Post(`{"jsonrpc":"2.0","id":` + string(asked.ID) + `,"result":{"action":"decline"}}`)
			assert.Contains(t, string(question.Reply().Result), "decline")
			for _, call := range calls {
				assert.Contains(t, string(call.Reply().Result), "counted 10")
			}
			assert.Equal(t, 0, server.Wait())
		})
	}
}

func TestBadFlagsGetAClearError(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"-keepalive -1s":            "KeepAlive",
		"-keepalive 5":              "-keepalive",
		"-allow-origin example.com": "AllowedOrigins",
		"-addr nonsense":            "nonsense",
		"8081":                      "unexpected argument",
	} {
		out, err := fullCommand(t, strings.Fields(args)...).CombinedOutput()
		assert.Error(t, err, args)
		assert.Contains(t, string(out), want)
	}
}

func TestTracesGoOutByOTLPWhenItsVariablesAreSet(t *testing.T) {
	t.Parallel()
	exported := make(chan string, 16)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exported <- r.URL.Path + " " + string(body)
	}))
	defer collector.Close()
	cmd := fullCommand(t)
	cmd.Env = append(os.Environ(), "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL)
	server := mcptest.Start(t, cmd)

	session := mcptest.NewClient(t, server.URL).Session("2025-11-25")
	session.Post(mcptest.Request("1", "tools/call", `{"name":"echo","arguments":{"text":"hi"}}`)).Reply()
	require.NoError(t, server.Signal(syscall.SIGTERM))
	require.Equal(t, 0, server.Wait())

	var all string
	for len(exported) > 0 {
		all += <-exported
	}
	assert.Contains(t, all, "/v1/traces")
	assert.Contains(t, all, "tools/call echo")
	assert.NotContains(t, all, session.SessionID())
}
