package ssehandler_test

// The steps among which the property test chooses.

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

type trackedSession struct {
	name     string
	client   *mcptest.Client
	getFirst bool
	streams  []*trackedStream // the listening one first
	running  []*trackedCall
	senders  sync.WaitGroup
}

func (s *trackedSession) listening() *trackedStream { return s.streams[0] }

// trackedCall is a call that speaks and ends when the walk says so. Its name is its id.
type trackedCall struct {
	*heldCall
	name            string
	stream          *trackedStream
	result          chan<- []byte
	over, cancelled bool
}

var walkSteps = []struct {
	name   string
	weight int
	take   func(*walk, *trackedSession)
}{
	{"send", 4, (*walk).send},
	{"send in the background", 2, (*walk).sendInBackground},
	{"broadcast", 2, (*walk).broadcast},
	{"call", 4, (*walk).call},
	{"notify", 5, onCall((*walk).notify)},
	{"answer", 2, onCall((*walk).answer)},
	{"cancel", 1, onCall((*walk).cancel)},
	{"disconnect", 1, onCall((*walk).disconnect)},
	{"read", 6, onStream(func(w *walk, _ *trackedSession, s *trackedStream) { s.read(1 + w.random.IntN(8)) })},
	{"cut", 4, onStream(func(_ *walk, _ *trackedSession, s *trackedStream) { s.cut() })},
	{"resume or take over", 5, onStream((*walk).reconnect)},
	{"close", 1, (*walk).closeListening},
	{"catch up", 1, (*walk).catchUp},
	{"delete", 1, (*walk).replace},
}

func onCall(step func(*walk, *trackedSession, *trackedCall)) func(*walk, *trackedSession) {
	return func(w *walk, s *trackedSession) {
		if len(s.running) > 0 {
			step(w, s, oneOf(w, s.running))
		}
	}
}

func onStream(step func(*walk, *trackedSession, *trackedStream)) func(*walk, *trackedSession) {
	return func(w *walk, s *trackedSession) { step(w, s, oneOf(w, s.streams)) }
}

func (w *walk) open(revision string) *trackedSession {
	s := &trackedSession{name: w.newName(revision + " session"), getFirst: revision == revGetFirst}
	w.t.Cleanup(s.senders.Wait)
	listening := &trackedStream{streamModel: newStreamModel(w.t, s.name, revision == revPriming, w.evicts)}
	s.streams = append(s.streams, listening)
	if !s.getFirst {
		s.client = w.replica().client.Session(revision)
		return s
	}
	s.client, listening.conn = w.replica().client.GetFirst()
	listening.stream, listening.lastID = store.StreamID{Session: s.client.SessionID()}, listening.conn.LastID
	if w.toss() {
		gets202(w.t, w.via(s).Post(mcptest.Initialize(revision)))
		require.Nil(w.t, listening.conn.Reply().Error)
		listening.expect("initialize")
		listening.advance(listening.conn.LastID)
		listening.arrived++
	}
	return s
}

// via returns the session's client at either replica.
func (w *walk) via(s *trackedSession) *mcptest.Client { return s.client.At(w.replica().url) }

func (w *walk) note(s *trackedSession, sender string) []byte {
	return []byte(mcptest.Notification("note", string(s.listening().expect(sender).encode(w.pad()))))
}

func (w *walk) send(s *trackedSession) {
	for range w.burst() {
		require.NoError(w.t, w.replica().Send(w.t.Context(), s.client.SessionID(), w.note(s, "the application")))
	}
}

// sendInBackground races the steps that follow.
func (w *walk) sendInBackground(s *trackedSession) {
	sender, from, notes := w.newName("sender"), w.replica(), make([][]byte, 2*w.burst())
	for i := range notes {
		notes[i] = w.note(s, sender)
	}
	s.senders.Go(func() {
		for _, note := range notes {
			assert.NoError(w.t, from.Send(w.t.Context(), s.client.SessionID(), note))
		}
	})
}

func (w *walk) broadcast(*trackedSession) {
	sender := w.newName("broadcast")
	for range w.burst() {
		var next stamp
		for _, s := range w.sessions {
			next = s.listening().expect(sender)
		}
		require.NoError(w.t, w.replica().Broadcast(w.t.Context(), "note", next.encode(w.pad())))
	}
}

func (w *walk) call(s *trackedSession) {
	c := &trackedCall{name: w.newName("call"), stream: s.listening()}
	if !s.getFirst {
		// Its POST loses nothing: a call waits for a reader that is connected.
		c.stream = &trackedStream{streamModel: newStreamModel(w.t, c.name, s.listening().primes, false), call: c}
		s.streams = append(s.streams, c.stream)
	}
	response := w.via(s).Post(mcptest.Request(strconv.Quote(c.name), "obey", string(c.stream.expect(c.name).encode(w.pad()))))
	begun := receive(w.t, w.begun)
	c.heldCall, c.result = begun.heldCall, begun.result
	s.running = append(s.running, c)
	if s.getFirst {
		gets202(w.t, response)
		return
	}
	c.stream.conn = response
	c.stream.connected(false, false)
	c.stream.read(1)
}

func (w *walk) notify(_ *trackedSession, c *trackedCall) {
	for range w.burst() {
		require.NoError(w.t, c.Notify(c.ctx, "note", c.stream.expect(c.name).encode(w.pad())))
	}
}

func (w *walk) answer(s *trackedSession, c *trackedCall) {
	c.result <- c.stream.expect(c.name).encode(w.pad())
	s.dismiss(c)
}

func (w *walk) cancel(s *trackedSession, c *trackedCall) {
	gets202(w.t, w.via(s).Post(cancelOf(strconv.Quote(c.name))))
	receive(w.t, c.ctx.Done())
	c.cancelled = true
	s.dismiss(c)
}

func (s *trackedSession) dismiss(c *trackedCall) {
	c.over = true
	s.running = slices.DeleteFunc(s.running, func(other *trackedCall) bool { return other == c })
}

func (w *walk) disconnect(_ *trackedSession, c *trackedCall) {
	c.Disconnect(time.Second)
	if c.stream.primes {
		c.stream.farewells++
	}
}

func (w *walk) reconnect(s *trackedSession, stream *trackedStream) {
	via, byID, bare := w.via(s), w.toss(), w.toss()
	switch {
	case stream.finished:
		assert.Equal(w.t, http.StatusNoContent, via.Resume(stream.lastID).StatusCode, stream.name)
	case stream.call == nil && !stream.torn && (!byID || stream.lastID == ""):
		stream.listen(via)
	case stream.lastID != "" && bare:
		stream.resume(via.With("Mcp-Session-Id", "", "Mcp-Protocol-Version", ""), w.evicts)
	case stream.lastID != "":
		stream.resume(via, w.evicts)
	}
}

func (w *walk) closeListening(s *trackedSession) {
	require.NoError(w.t, w.replica().Close(w.t.Context(), s.client.SessionID()))
	if s.listening().conn != nil {
		s.listening().readToFarewell()
	}
}

// catchUp reads all that the session's streams owe.
func (w *walk) catchUp(s *trackedSession) {
	for _, stream := range s.streams {
		via := w.via(s) // chosen here, so that races do not shift the choices that follow
		for !stream.finished && (stream.owes() || stream.ending()) {
			if stream.conn == nil && stream.lastID == "" {
				stream.listen(via)
			} else if stream.conn == nil {
				stream.resume(via, w.evicts)
			}
			stream.read(math.MaxInt)
		}
		stream.complete()
	}
}

func (w *walk) replace(s *trackedSession) {
	w.delete(s)
	w.sessions[slices.Index(w.sessions, s)] = w.open(oneOf(w, walkRevisions))
}

func (w *walk) delete(s *trackedSession) {
	s.senders.Wait()
	id, endedBefore := s.client.SessionID(), len(w.fired("SessionEnded"))
	if w.toss() {
		require.Equal(w.t, http.StatusNoContent, w.via(s).Do(http.MethodDelete, "").StatusCode)
	} else {
		require.NoError(w.t, w.replica().Terminate(w.t.Context(), id))
	}
	for _, c := range s.running {
		receive(w.t, c.ctx.Done())
	}
	via := w.via(s)
	for _, stream := range s.streams {
		stream.readPastDeletion()
		w.lost += stream.lost
		if stream.lastID != "" {
			refusedAsUnknown(w.t, via.Resume(stream.lastID))
		}
	}
	require.ErrorIs(w.t, w.replica().Send(w.t.Context(), id, []byte(numbered(0))), store.ErrNotFound)
	require.Len(w.t, w.fired("SessionEnded"), endedBefore+1)
}

func (w *walk) newName(kind string) string {
	w.names++
	return fmt.Sprint(kind, " ", w.names)
}
