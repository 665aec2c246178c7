//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

const (
	sessionRevision   = "2025-11-25"
	statelessRevision = "2026-07-28"
	statelessMeta     = `{"io.modelcontextprotocol/protocolVersion":"` + statelessRevision + `",` +
		`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1.0.0"},"io.modelcontextprotocol/clientCapabilities":{}}`
)

// conn is one HTTP/1.1 connection. It sends prepared bytes, so that the load
// generator takes as little as it can of the cores that it shares with the server.
type conn struct {
	tcp    *net.TCPConn
	reader *bufio.Reader
	body   bytes.Buffer
	auth   []string // the headers that the server wants with each request
}

func (r *run) dial() (*conn, error) {
	tcp, err := net.Dial("tcp", r.addr)
	if err != nil {
		return nil, err
	}
	c := &conn{tcp: tcp.(*net.TCPConn), reader: bufio.NewReader(tcp)}
	if r.server == serverPlugins {
		c.auth = []string{credentials}
	}
	r.dialing.Lock()
	defer r.dialing.Unlock()
	r.conns = append(r.conns, c)
	return c, nil
}

func (c *conn) close() {
	_ = c.tcp.SetLinger(0) // or thousands of ports would linger after each run
	_ = c.tcp.Close()
}

func request(method, path string, headers []string, body string) []byte {
	lines := []string{method + " " + path + " HTTP/1.1", "Host: localhost", "User-Agent: bench", "Accept: application/json, text/event-stream"}
	if body != "" {
		lines = append(lines, "Content-Type: application/json", fmt.Sprintf("Content-Length: %d", len(body)))
	}
	return []byte(strings.Join(append(lines, headers...), "\r\n") + "\r\n\r\n" + body)
}

// send returns once the headers of a successful response have come.
func (c *conn) send(req []byte) (*http.Response, error) {
	if _, err := c.tcp.Write(req); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(c.reader, nil)
	if err == nil && resp.StatusCode >= 300 {
		body, _ := io.ReadAll(resp.Body)
		err = fmt.Errorf("status %d: %s", resp.StatusCode, body)
	}
	return resp, err
}

// roundTrip returns a body that is valid until the next call.
func (c *conn) roundTrip(req []byte) (http.Header, []byte, error) {
	resp, err := c.send(req)
	if err != nil {
		return nil, nil, err
	}
	c.body.Reset()
	_, err = c.body.ReadFrom(resp.Body)
	return resp.Header, c.body.Bytes(), err
}

// openSession returns the headers that name a new session.
func (c *conn) openSession() ([]string, error) {
	header, _, err := c.roundTrip(request("POST", "/mcp", c.auth, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+
		sessionRevision+`","capabilities":{},"clientInfo":{"name":"bench","version":"1.0.0"}}}`))
	if err != nil {
		return nil, err
	}
	session := append([]string{"Mcp-Session-Id: " + header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version: " + sessionRevision}, c.auth...)
	_, _, err = c.roundTrip(request("POST", "/mcp", session, `{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return session, err
}

func toolCall(name, arguments, meta string) string {
	if meta != "" {
		meta = `,"_meta":` + meta
	}
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + name + `","arguments":` + arguments + meta + `}}`
}

// checkReply fails unless data is the response to a toolCall, with the wanted text.
func checkReply(data []byte, want string) error {
	var reply struct {
		ID     int
		Result toolResult
	}
	if err := json.Unmarshal(data, &reply); err != nil || reply.ID != 1 || len(reply.Result.Content) != 1 || reply.Result.Content[0].Text != want {
		return fmt.Errorf("a wrong reply: %.200q", data)
	}
	return nil
}

// events reads the data lines of a stream.
type events struct{ *bufio.Reader }

// next returns data that is not empty and is valid until the next call.
func (e events) next() ([]byte, error) {
	for {
		line, err := e.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok && len(bytes.TrimSpace(data)) > 0 {
			return bytes.TrimSpace(data), nil
		}
	}
}
