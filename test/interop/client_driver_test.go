//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/clienttest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// clientSetup says which client client_driver.mjs is to connect, and how.
type clientSetup struct {
	Script      string `json:"script"`
	URL         string `json:"url"`
	SSE         bool   `json:"sse"`
	Revision    string `json:"revision,omitempty"`
	Negotiation string `json:"negotiation,omitempty"`
	RetryMS     int64  `json:"retryMS"`
}

// driverMessage is a line to or from client_driver.mjs.
type driverMessage struct {
	Op    string               `json:"op"`
	ID    int                  `json:"id"`
	Setup clientSetup          `json:"setup,omitzero"`
	Tool  string               `json:"tool,omitempty"`
	Args  clienttest.Arguments `json:"args"`
	Tools []string             `json:"tools,omitempty"`
	Step  int                  `json:"step,omitempty"`
	Text  string               `json:"text,omitempty"`
	Error string               `json:"error,omitempty"`
}

// nodeClient is a [clienttest.Client] in a Node process.
type nodeClient struct {
	revision string
	exited   chan struct{}

	mu      sync.Mutex
	stdin   *json.Encoder
	replies []chan driverMessage // by id
}

func connectNode(t *testing.T, setup clientSetup, user clienttest.User) *nodeClient {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "node", "client_driver.mjs")
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	c := &nodeClient{stdin: json.NewEncoder(stdin), exited: make(chan struct{})}
	go func() {
		defer close(c.exited)
		c.read(stdout, user)
		_ = cmd.Wait() // it is killed when the test ends
	}()
	t.Cleanup(func() {
		if <-c.exited; t.Failed() {
			t.Logf("node wrote:\n%s", &stderr)
		}
	})

	ctx, cancel := context.WithTimeout(t.Context(), 2*mcptest.Patience)
	defer cancel()
	reply, err := c.request(ctx, driverMessage{Op: "connect", Setup: setup})
	require.NoError(t, err)
	c.revision = reply.Text
	return c
}

func (c *nodeClient) read(stdout io.Reader, user clienttest.User) {
	for lines := json.NewDecoder(stdout); ; {
		var message driverMessage
		if lines.Decode(&message) != nil {
			return
		}
		switch message.Op {
		case "progress":
			user.Progress(message.Step)
		case "toolsChanged":
			user.ToolsChanged()
		case "elicit":
			go c.answer(user)
		case "reply":
			c.mu.Lock()
			c.replies[message.ID] <- message
			c.mu.Unlock()
		}
	}
}

func (c *nodeClient) answer(user clienttest.User) {
	action, err := user.Elicit()
	answer := driverMessage{Op: "answer", Text: action}
	if err != nil {
		answer.Error = err.Error()
	}
	c.send(answer)
}

func (c *nodeClient) send(message driverMessage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.stdin.Encode(message) // request notices that the process has gone
}

func (c *nodeClient) request(ctx context.Context, message driverMessage) (driverMessage, error) {
	replied := make(chan driverMessage, 1)
	c.mu.Lock()
	message.ID, c.replies = len(c.replies), append(c.replies, replied)
	c.mu.Unlock()
	c.send(message)
	select {
	case reply := <-replied:
		if reply.Error != "" {
			return reply, errors.New(reply.Error)
		}
		return reply, nil
	case <-ctx.Done():
		c.send(driverMessage{Op: "cancel", ID: message.ID})
		return driverMessage{}, ctx.Err()
	case <-c.exited:
		return driverMessage{}, errors.New("node has exited")
	}
}

func (c *nodeClient) Revision() string { return c.revision }

func (c *nodeClient) Tools(ctx context.Context) ([]string, error) {
	reply, err := c.request(ctx, driverMessage{Op: "tools"})
	return reply.Tools, err
}

func (c *nodeClient) Call(ctx context.Context, tool string, args clienttest.Arguments) (string, error) {
	reply, err := c.request(ctx, driverMessage{Op: "call", Tool: tool, Args: args})
	return reply.Text, err
}
