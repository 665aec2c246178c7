//go:build unix

package e2e

import (
	"context"
	"io"
	"net"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

const childArgument = "serve-stdio"

// This runs before TestMain, where the test binary is started as a child.
func init() {
	if len(os.Args) == 3 && os.Args[1] == childArgument {
		serveStdio(os.Args[2])
		os.Exit(0)
	}
}

// serveStdio is a server whose tool next counts its calls, and whose tool hang never returns.
// It outlives the end of stdin and SIGTERM, and ends by itself only when the census at addr does.
func serveStdio(addr string) {
	signal.Ignore(syscall.SIGTERM, syscall.SIGPIPE)
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	var calls atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "counter", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "next"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strconv.FormatInt(calls.Add(1), 10)}}}, nil, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "hang"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1})
		select {}
	})
	go func() { _ = server.Run(context.Background(), &mcp.StdioTransport{}) }()
	_, _ = io.Copy(io.Discard, conn)
}

// census counts the living children by the connection that each holds, which a zombie does not.
type census struct {
	t      *testing.T
	addr   string
	living atomic.Int64
}

func startCensus(t *testing.T) *census {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c := &census{t: t, addr: listener.Addr().String()}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			c.living.Add(1)
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
			running.Go(func() {
				_, _ = io.Copy(io.Discard, conn)
				c.living.Add(-1)
			})
		}
	})
	return c
}

// child returns the end of a command line for examples/full.
func (c *census) child() []string { return []string{"--", os.Args[0], childArgument, c.addr} }

// grandchild is child behind a launcher that stays, as npx does.
func (c *census) grandchild() []string {
	return append([]string{"--", "sh", "-c", `"$@"; exit`, "sh"}, c.child()[1:]...)
}

func (c *census) require(want int64) {
	c.t.Helper()
	require.Eventually(c.t, func() bool { return c.living.Load() == want }, mcptest.Patience, 5*time.Millisecond, "want %d children", want)
}
