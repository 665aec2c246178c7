package ssehandler_test

// The client of the property test: the ways to read, lose and regain a stream.

import (
	"errors"
	"io"
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// trackedStream is a stream with its model, and the connection that holds it.
type trackedStream struct {
	*streamModel
	conn *mcptest.Response // nil while the client is away
	// torn says that the last connection was cut. What was written to it comes again only on resumption.
	torn bool
	// farewells is how many more connections the server has been asked to end.
	farewells int

	call     *trackedCall // nil for a listening stream
	finished bool
}

// ending reports whether the stream's call is over, so that reads come to an end.
func (s *trackedStream) ending() bool { return s.call != nil && s.call.over }

func isFarewell(block mcptest.Block) bool { return block.ID == "" && block.Retry != "" }

// read takes in up to limit blocks, as long as one is sure to come.
func (s *trackedStream) read(limit int) {
	for ; limit > 0 && s.conn != nil && (s.owes() || s.ending()); limit-- {
		s.readBlock()
	}
}

func (s *trackedStream) readBlock() {
	block, err := s.conn.Next()
	if errors.Is(err, io.EOF) {
		s.finish()
		return
	}
	require.NoError(s.t, err, "%s, after event %d", s.name, s.position)
	s.observe(block)
	if isFarewell(block) {
		require.Positive(s.t, s.farewells, "%s was closed with no cause", s.name)
		streamEnds(s.t, s.conn)
		s.farewells, s.conn = s.farewells-1, nil
	}
}

// readToFarewell takes in the rest of a connection that the server is bound to end.
func (s *trackedStream) readToFarewell() {
	for s.farewells++; s.conn != nil; {
		s.readBlock()
	}
}

func (s *trackedStream) finish() {
	require.True(s.t, s.ending(), "%s ended, though it may get more", s.name)
	s.complete()
	require.Equal(s.t, !s.call.cancelled, s.answered, "%s has a response unless its call was cancelled", s.name)
	s.conn, s.finished = nil, true
}

// cut drops the connection with all that is unread, if the client has an id to come back with.
func (s *trackedStream) cut() {
	if s.conn != nil && s.lastID != "" {
		s.conn.Cut()
		s.conn, s.torn = nil, true
	}
}

// resume goes on after the last id. A connection that is still open must give way.
func (s *trackedStream) resume(via *mcptest.Client, mayLose bool) {
	old, conn := s.conn, via.Resume(s.lastID)
	if old != nil {
		old.Text()
	}
	s.conn, s.torn, s.mayLose = conn, false, mayLose
	s.connected(true, s.ending())
	if conn.StatusCode == http.StatusNoContent {
		s.finish()
		return
	}
	require.Equal(s.t, http.StatusOK, conn.StatusCode, s.name)
}

// listen takes the listening stream without an id. It must go on exactly where an open connection stops.
func (s *trackedStream) listen(via *mcptest.Client) {
	conn := via.Get()
	require.Equal(s.t, http.StatusOK, conn.StatusCode, s.name)
	if s.conn != nil {
		s.readToFarewell()
	}
	s.conn = conn
	s.connected(false, false)
}

// readPastDeletion wants the connection to end, with nothing wrong before that.
func (s *trackedStream) readPastDeletion() {
	s.mayLose = true // what was unread went with the session
	for s.conn != nil {
		block, err := s.conn.Next()
		switch {
		case err != nil:
			require.Equal(s.t, io.EOF, err, s.name)
			s.conn = nil
		case s.call != nil && block.ID == "" && block.Type == "message": // the log is gone, so it has no id
			require.False(s.t, s.answered || s.call.cancelled, "%s has a response too many: %s", s.name, block.Data)
			s.answered = true
		default:
			s.observe(block)
		}
	}
}
