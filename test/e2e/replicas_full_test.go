package e2e

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// refusingAddress is the near end of a connection: nothing listens there, and nothing else can take the port.
func refusingAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

func TestAWrongRedisAddressGetsOneClearLineAtStart(t *testing.T) {
	t.Parallel()
	addr := refusingAddress(t)
	for name, c := range map[string]struct{ url, want string }{
		"refused port": {"redis://user:secret@" + addr, "cannot use Redis at " + addr},
		"no scheme":    {addr, "not a Redis URL: use the form redis://HOST:PORT"},
		"bad port":     {"redis://user:secret@127.0.0.1:port", "not a Redis URL"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := fullCommand(t, "-redis", c.url)
			data, _ := cmd.CombinedOutput() // the exit code says more
			out := string(data)
			t.Log(out)
			assert.Equal(t, 1, cmd.ProcessState.ExitCode())
			assert.True(t, strings.HasPrefix(out, "full: -redis: "+c.want))
			assert.Equal(t, 1, strings.Count(out, "\n"))
			assert.NotContains(t, out, "secret")
		})
	}
}
