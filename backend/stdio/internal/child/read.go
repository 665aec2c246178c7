package child

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsse/mcpsse/backend"
)

// readBufferBytes is what a child's reader keeps between messages. A longer line gets memory of its own.
const readBufferBytes = 32 << 10

// message is what a child has sent. Its values are copies of the raw JSON.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      jsontext.Value  `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
	Result  json.RawMessage `json:"result"`
	Error   *backend.Error  `json:"error"`
}

// lenient accepts whatever the transport can pass on to a client.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// readMessages serves stdout until it ends. It reads on while the child stops, so that no write blocks there.
func (c *Child) readMessages() {
	reader := bufio.NewReaderSize(c.process.Stdout, readBufferBytes)
	for {
		line, err := readLine(reader, c.config.MaxLineBytes)
		if errors.Is(err, bufio.ErrTooLong) {
			// The line may be the answer to any call, which would then wait for ever.
			c.end(fmt.Errorf("wrote a line of more than %d bytes (MaxLineBytes)", c.config.MaxLineBytes))
			_, _ = io.Copy(io.Discard, reader)
			return
		}
		if !c.receive(bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))) {
			c.log.add("stdout", line)
		}
		if err != nil {
			return
		}
	}
}

// readLine returns a line that is valid until the next read.
func readLine(reader *bufio.Reader, limit int) ([]byte, error) {
	var long []byte
	for {
		part, err := reader.ReadSlice('\n')
		switch {
		case len(long)+len(bytes.TrimSuffix(part, []byte("\n"))) > limit:
			return nil, bufio.ErrTooLong
		case errors.Is(err, bufio.ErrBufferFull):
			long = append(long, part...)
		case long == nil:
			return part, err
		default:
			return append(long, part...), err
		}
	}
}

// receive routes the messages of a line, and reports whether it was JSON-RPC.
func (c *Child) receive(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("[")) {
		return c.receiveOne(line)
	}
	var batch []jsontext.Value
	if jsonv2.Unmarshal(line, &batch, lenient) != nil {
		return false
	}
	ok := len(batch) > 0
	for _, text := range batch {
		ok = c.receiveOne(text) && ok
	}
	return ok
}

func (c *Child) receiveOne(text []byte) bool {
	if !bytes.HasPrefix(text, []byte("{")) {
		return false
	}
	var m message
	err := jsonv2.Unmarshal(text, &m, lenient)
	hasID := len(m.ID) > 0 && m.ID.Kind() != 'n'
	switch {
	case m.Version != "2.0", m.Method == "" && !hasID, m.Method != "" && err != nil:
		return false
	case m.Method == "":
		c.routeResponse(&m, err)
	case hasID:
		c.routeRequest(&m)
	default:
		c.routeNotification(&m)
	}
	return err == nil
}
