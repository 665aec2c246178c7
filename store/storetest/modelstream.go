package storetest

import (
	"bytes"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

// modelStream is what the contract says of one stream. It forgets nothing, and
// knows of each event only whether a store may, or must, have evicted it.
type modelStream struct {
	id        store.StreamID
	events    []modelEvent  // event n is at n-1
	leases    []*modelLease // settled ones included
	holders   []*modelHolder
	epoch     uint64
	delivered uint64
	held      bool

	disconnect   time.Duration
	disconnectAt uint64
}

type modelEvent struct {
	data            []byte
	final           bool
	evictable, gone bool
}

type modelLease struct {
	id      string
	serial  uint64
	settled bool
}

type modelHolder struct {
	replica
	cursor store.Cursor
}

func (s *modelStream) last() uint64 { return uint64(len(s.events)) }

func (s *modelStream) openLeases() (n int) {
	for _, lease := range s.leases {
		if !lease.settled {
			n++
		}
	}
	return n
}

func (s *modelStream) finished() bool {
	return s.id.Name != "" && len(s.leases) > 0 && s.openLeases() == 0
}

func (s *modelStream) append(batch store.Batch, lease *modelLease) {
	if lease != nil {
		if batch.Serial != 0 && batch.Serial <= lease.serial {
			return
		}
		lease.serial, lease.settled = max(lease.serial, batch.Serial), batch.Final
	}
	for _, data := range batch.Events {
		s.events = append(s.events, modelEvent{data: data, final: batch.Final})
	}
	spareUnread := lease != nil && s.held
	s.evict(batch.Final, spareUnread, len(batch.Events) > 0)
	s.evict(!batch.Final, spareUnread, false)
	if batch.Disconnect > 0 && s.disconnect == 0 {
		s.disconnect, s.disconnectAt = batch.Disconnect, s.last()
	}
}

// evict marks the events of one sort that lie beyond the bound: as evictable if
// they do with the largest overhead, and as gone if the sort grew and they do with none.
func (s *modelStream) evict(final, spareUnread, grew bool) {
	size, count := 0, 0
	for seq := s.last(); seq > 0; seq-- {
		event := &s.events[seq-1]
		if event.final != final || event.gone {
			continue
		}
		size, count = size+len(event.data), count+1
		if count == 1 || spareUnread && seq > s.delivered {
			continue
		}
		event.evictable = event.evictable || size+count*maxOverhead > bound
		event.gone = grew && size > bound
	}
}

func (s *modelStream) checkReceipt(t suite, receipt store.Receipt) {
	t.Helper()
	least, greatest := 0, 0
	for _, event := range s.events[s.delivered:] {
		if !event.evictable {
			least += len(event.data)
		}
		if !event.gone {
			greatest += len(event.data) + maxOverhead
		}
	}
	if receipt.Lagging {
		require.True(t, s.held && greatest >= bound/4, "Lagging, with held %t and at most %d bytes unread", s.held, greatest)
	} else {
		require.False(t, s.held && least >= bound/4, "not Lagging, with at least %d bytes unread", least)
	}
}

func (s *modelStream) claim(t suite, claim store.Claim, hold store.Hold) {
	t.Helper()
	if claim.Resume {
		s.delivered = claim.After
	}
	require.Greater(t, hold.Cursor.Epoch, s.epoch)
	s.epoch, s.held, s.disconnect = hold.Cursor.Epoch, true, 0
	cursor := store.Cursor{Stream: s.id, Epoch: s.epoch, Seq: s.delivered}
	require.Equal(t, store.Hold{Cursor: cursor, Last: s.last(), Finished: s.finished()}, hold)
	if claim.Prime && !s.finished() {
		s.events = append(s.events, modelEvent{})
		s.evict(false, true, false)
	}
}

func (s *modelStream) read(t suite, after uint64, page store.Page) {
	t.Helper()
	end, disconnect := s.last(), time.Duration(0)
	if s.disconnect > 0 {
		end = s.disconnectAt
	}
	if page.Next == end {
		disconnect = s.disconnect
	}
	require.True(t, after <= page.Next && page.Next <= end, "Next is %d, not from %d to %d", page.Next, after, end)
	require.True(t, len(page.Events) > 0 || page.Next == end, "an empty page stops short of %d", end)
	require.Equal(t, disconnect, page.Disconnect, "Disconnect")
	require.Equal(t, page.Next < s.last(), page.More, "More")
	require.Equal(t, !page.More && s.finished(), page.Finished, "Finished")
	require.Equal(t, s.openLeases(), page.Leases, "Leases")
	require.Empty(t, page.Lapsed)

	rest, kept := page.Events, map[bool]bool{} // by sort: whether an older event was kept
	for seq := after + 1; seq <= page.Next; seq++ {
		event := &s.events[seq-1]
		if len(rest) > 0 && rest[0].Seq == seq {
			require.False(t, event.gone, "event %d should be evicted", seq)
			require.True(t, bytes.Equal(event.data, rest[0].Data), "event %d has other data", seq)
			rest, kept[event.final] = rest[1:], true
			continue
		}
		require.True(t, event.evictable, "event %d is lost", seq)
		require.False(t, kept[event.final], "event %d was evicted before an older one", seq)
		event.gone = true
	}
	require.Zero(t, len(rest), "events are out of order or past Next: %v", numbers(page))
	s.delivered = page.Next
}
