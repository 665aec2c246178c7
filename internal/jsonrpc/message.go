// Package jsonrpc reads a request body once, parses its JSON-RPC envelope, and
// writes messages and refusals in one shape. Params and results stay raw bytes.
package jsonrpc

import (
	"bytes"
	"strconv"
)

// Message is one JSON-RPC message. Its byte slices alias the body it came from
// and are nil where the member is absent.
type Message struct {
	ID     []byte // exactly as sent
	Method string // empty in a response
	Params []byte
	Result []byte
	Error  []byte

	Name      string // params.name or params.uri, for the methods that address one thing
	Arguments []byte // params.arguments
	Meta      []byte // params._meta

	Revision        string // the protocol revision in _meta, if it is a string
	HasRevision     bool   // _meta has that member, whatever its type
	HasCapabilities bool   // _meta has the client's capabilities, as an object
}

// IsRequest reports whether m expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether m answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" }

// NameKey returns the member of params that holds what method addresses, or "".
func NameKey(method string) string {
	switch method {
	case "tools/call", "prompts/get":
		return "name"
	case "resources/read", "resources/subscribe", "resources/unsubscribe":
		return "uri"
	}
	return ""
}

// maxExponent bounds the zeros that a short number such as 1e999999 may expand to.
const maxExponent = 64

// Integer returns the plain decimal digits of a JSON number that has no
// fraction, so 42, 42.0 and 4.2e1 all give "42". It never rounds.
func Integer(raw []byte) (string, bool) {
	if isDigits(raw) && raw[0] != '0' {
		return string(raw), true
	}
	number, negative := bytes.CutPrefix(raw, []byte("-"))
	exponent := 0
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		var err error
		if exponent, err = strconv.Atoi(string(number[i+1:])); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return "", false
		}
		number = number[:i]
	}
	whole, fraction, dotted := bytes.Cut(number, []byte("."))
	if !isDigits(whole) || dotted && !isDigits(fraction) {
		return "", false
	}
	digits := bytes.TrimLeft(append(whole[:len(whole):len(whole)], fraction...), "0")
	if len(digits) == 0 {
		return "0", true
	}
	switch shift := exponent - len(fraction); {
	case shift >= 0:
		digits = append(digits[:len(digits):len(digits)], bytes.Repeat([]byte("0"), shift)...)
	case len(digits)+shift < len(bytes.TrimRight(digits, "0")):
		return "", false
	default:
		digits = digits[:len(digits)+shift]
	}
	if negative {
		return "-" + string(digits), true
	}
	return string(digits), true
}

func isDigits(b []byte) bool {
	for _, c := range b {
		if c < '0' || c > '9' {
			return false
		}
	}
	return len(b) > 0
}
