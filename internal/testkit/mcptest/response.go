package mcptest

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Response is an HTTP response that is read as JSON or as a stream, on one goroutine.
type Response struct {
	*http.Response
	// LastID is the id of the last event that was read.
	LastID string
	// Patience bounds each read.
	Patience time.Duration

	t      testing.TB
	reader *bufio.Reader
	cancel func()
}

func newResponse(t testing.TB, resp *http.Response, cancel func()) *Response {
	return &Response{Response: resp, Patience: Patience, t: t, reader: bufio.NewReader(resp.Body), cancel: cancel}
}

// Cut drops the connection, as a failing network would.
func (r *Response) Cut() {
	r.cancel()
	_ = r.Body.Close()
}

// Block is the lines of a stream up to an empty one: an event, a comment or a lone retry field.
type Block struct {
	Raw                            string
	ID, Type, Data, Retry, Comment string
	HasData                        bool
}

// Message is a JSON-RPC message of any kind.
type Message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
		Data    json.RawMessage
	}
}

// Next reads one block. At the clean end of the stream it returns io.EOF.
func (r *Response) Next() (Block, error) {
	defer time.AfterFunc(r.Patience, r.Cut).Stop()
	var block Block
	var data []string
	for {
		line, err := r.reader.ReadString('\n')
		block.Raw += line
		if err == io.EOF && block.Raw != "" {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return block, err
		}
		if line == "\n" {
			break
		}
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		switch value = strings.TrimPrefix(value, " "); field {
		case "id":
			block.ID = value
		case "event":
			block.Type = value
		case "data":
			data = append(data, value)
		case "retry":
			block.Retry = value
		case "":
			block.Comment = value
		}
	}
	block.Data, block.HasData = strings.Join(data, "\n"), data != nil
	if block.ID != "" {
		r.LastID = block.ID
	}
	return block, nil
}

// Block is Next for a block that must come.
func (r *Response) Block() Block {
	r.t.Helper()
	block, err := r.Next()
	require.NoError(r.t, err, "status %d, read %q", r.StatusCode, block.Raw)
	return block
}

// Event reads up to the next block that has a data field, even an empty one.
func (r *Response) Event() Block {
	r.t.Helper()
	for {
		if block := r.Block(); block.HasData {
			return block
		}
	}
}

// Message reads the next message: a JSON body, or the next event that has data.
func (r *Response) Message() Message {
	r.t.Helper()
	var text string
	if r.Header.Get("Content-Type") != "text/event-stream" {
		text = r.Text()
		require.NotEmpty(r.t, text, "status %d", r.StatusCode)
	}
	for text == "" {
		text = r.Event().Data
	}
	var message Message
	require.NoError(r.t, json.Unmarshal([]byte(text), &message), text)
	return message
}

// Reply reads up to the next response, past any requests and notifications.
func (r *Response) Reply() Message {
	r.t.Helper()
	for {
		if message := r.Message(); message.Method == "" {
			return message
		}
	}
}

// Text reads the rest of the body.
func (r *Response) Text() string {
	r.t.Helper()
	defer time.AfterFunc(r.Patience, r.Cut).Stop()
	data, err := io.ReadAll(r.reader)
	require.NoError(r.t, err)
	return string(data)
}
