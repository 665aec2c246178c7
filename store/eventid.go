package store

import (
	"errors"
	"strconv"
	"strings"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

// StreamID names one stream of a session.
type StreamID struct {
	Session string
	// Name is "" for the listening stream, and otherwise letters, digits and hyphens.
	Name string
}

// EventID names one event. As text it is <session>_<n> on the listening stream
// and <session>~<name>_<n> on any other. That form is version 1, and clients
// hold on to it across upgrades. It contains the session id, so it is a secret.
type EventID struct {
	Stream StreamID
	Seq    uint64
}

// String returns the id as it goes on the wire.
func (id EventID) String() string {
	text := id.Stream.Session
	if id.Stream.Name != "" {
		text += "~" + id.Stream.Name
	}
	return text + "_" + strconv.FormatUint(id.Seq, 10)
}

// The text is left out, since a near miss would put a secret in a log.
var errEventID = errors.New("not an event id: the form is <session id>_<n> or <session id>~<stream>_<n>")

// ParseEventID reads what [EventID.String] wrote, and nothing else.
func ParseEventID(text string) (EventID, error) {
	end := strings.LastIndexByte(text, '_')
	if end < 0 {
		return EventID{}, errEventID
	}
	digits := text[end+1:]
	seq, err := strconv.ParseUint(digits, 10, 64)
	session, name, named := strings.Cut(text[:end], "~")
	if err != nil || len(digits) > 1 && digits[0] == '0' || !protocol.IsSessionID(session) || named && !protocol.IsWord(name) {
		return EventID{}, errEventID
	}
	return EventID{Stream: StreamID{Session: session, Name: name}, Seq: seq}, nil
}
