package ssehandler_test

// The model of the property test: what one stream owes its client, judged from the wire alone.

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/store"
)

// stamp is the params or the result of a message: the Nth of its sender on that
// stream. Only one sender's messages have an order, since senders race each other.
type stamp struct {
	From string `json:"from"`
	N    int    `json:"n"`
	Pad  string `json:"pad"`
}

func (s stamp) encode(pad int) json.RawMessage {
	return fmt.Appendf(nil, `{"from":%q,"n":%d,"pad":%q}`, s.From, s.N, strings.Repeat("x", pad))
}

// streamModel accounts for every number of a stream. Each is a message that was
// sent and is newer than its sender's last, a priming event, or was reported
// lost beforehand. So once all numbers have come, no message is missing in silence.
type streamModel struct {
	t       *testing.T
	name    string
	primes  bool
	mayLose bool

	sent     map[string]int // by sender
	primings int
	// unsure counts connections that came as the call ended. They are primed only if they were first.
	unsure int

	stream   store.StreamID
	lastID   string
	position int            // the number in lastID
	latest   map[string]int // by sender
	arrived  int            // messages
	answered bool
	reported int // losses that were announced, and lie past position
	lost     int // numbers that were passed over
}

func newStreamModel(t *testing.T, name string, primes, mayLose bool) *streamModel {
	return &streamModel{t: t, name: name, primes: primes, mayLose: mayLose, sent: map[string]int{}, latest: map[string]int{}}
}

// expect returns the stamp for a sender's next message.
func (m *streamModel) expect(sender string) stamp {
	m.sent[sender]++
	return stamp{From: sender, N: m.sent[sender]}
}

// connected notes a new connection. One that resumes hears again of the losses past its id.
func (m *streamModel) connected(resumed, ending bool) {
	if resumed {
		m.reported = 0
	}
	if m.primes && ending {
		m.unsure++
	} else if m.primes {
		m.primings++
	}
}

func (m *streamModel) messages() (total int) {
	for _, n := range m.sent {
		total += n
	}
	return total
}

// owes reports whether a read is sure to return: a store always keeps the newest event.
func (m *streamModel) owes() bool { return m.position < m.messages()+m.primings }

// observe judges the next block that the client takes in.
func (m *streamModel) observe(block mcptest.Block) {
	var lost int
	if _, err := fmt.Sscanf(block.Comment, "lost %d events", &lost); err == nil {
		require.True(m.t, m.mayLose, "%s lost events with no cause: %q", m.name, block.Raw)
		m.reported += lost
	}
	if block.ID == "" {
		require.NotEqual(m.t, "message", block.Type, "%s has a message without an id: %q", m.name, block.Raw)
		return
	}
	if block.Data == placeholderData {
		require.False(m.t, m.primes, "%s has a placeholder where it could be primed", m.name)
		if block.ID != m.lastID {
			m.advance(block.ID)
		}
		return
	}
	m.advance(block.ID)
	if block.Data == "" {
		require.True(m.t, m.primes, "%s has an empty event: %q", m.name, block.Raw)
		return
	}
	m.take(block.Data)
}

func (m *streamModel) advance(text string) {
	id, err := store.ParseEventID(text)
	require.NoError(m.t, err)
	if m.lastID != "" {
		require.Equal(m.t, m.stream, id.Stream, "%s has an event of another stream", m.name)
	}
	seq := int(id.Seq)
	skipped := seq - m.position - 1
	require.GreaterOrEqual(m.t, skipped, 0, "%s went back from event %d to %d", m.name, m.position, seq)
	require.LessOrEqual(m.t, skipped, m.reported, "%s went from event %d to %d in silence", m.name, m.position, seq)
	require.LessOrEqual(m.t, seq, m.messages()+m.primings+m.unsure, "%s has more events than were sent", m.name)
	m.stream, m.lastID, m.position = id.Stream, text, seq
	m.reported, m.lost = m.reported-skipped, m.lost+skipped
}

func (m *streamModel) take(data string) {
	var message struct {
		ID             string
		Params, Result *stamp
	}
	require.NoError(m.t, json.Unmarshal([]byte(data), &message), data)
	got := message.Params
	if got == nil {
		got, m.answered = message.Result, true
		require.NotNil(m.t, got, "%s has a message that nobody sent: %s", m.name, data)
		require.Equal(m.t, got.From, message.ID, "%s has a response under another call's id", m.name)
	}
	require.LessOrEqual(m.t, got.N, m.sent[got.From], "%s has a message that %s did not send", m.name, got.From)
	require.Greater(m.t, got.N, m.latest[got.From], "%s has a message of %s twice, or late", m.name, got.From)
	m.latest[got.From] = got.N
	m.arrived++
}

// complete judges a stream that has nothing more to say.
func (m *streamModel) complete() {
	require.False(m.t, m.owes(), "%s ended early, at event %d", m.name, m.position)
	require.Zero(m.t, m.reported, "%s reported more losses than it had", m.name)
	require.LessOrEqual(m.t, m.messages()-m.arrived, m.lost, "%s lacks messages whose loss was not reported", m.name)
}
