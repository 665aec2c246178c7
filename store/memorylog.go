package store

import (
	"context"
	"slices"
	"time"
)

// streamChange runs under the session's lock. If it returns true, the stream's holder is signalled.
type streamChange func(s *memorySession, stream *memoryStream, now time.Time) (bool, error)

func (m *Memory) withStream(id StreamID, change streamChange) error {
	return m.changeStream(id, false, change)
}

// changeStream runs change, and then signals and records the change in size.
func (m *Memory) changeStream(id StreamID, create bool, change streamChange) error {
	s := m.session(id.Session)
	if s == nil {
		return ErrNotFound
	}
	stream, growth, signal, err := s.changeStream(id.Name, create, change, &m.byteBudget)
	if signal {
		m.signal(Signal{Kind: StreamChanged, Stream: id})
	}
	if growth != 0 {
		m.grow(growth, stream)
	}
	return err
}

// Open implements [Log].
func (m *Memory) Open(_ context.Context, id StreamID, lease Lease) (receipt Receipt, err error) {
	err = m.changeStream(id, true, func(_ *memorySession, stream *memoryStream, now time.Time) (bool, error) {
		if isNew := stream.keptUntil.IsZero(); stream.finished() && !isNew {
			return false, ErrSettled
		}
		i := stream.findLease(lease.ID)
		if i < 0 {
			i, stream.leases = len(stream.leases), append(stream.leases, memoryLease{Lease: lease})
		}
		m.renew(stream, &stream.leases[i], now)
		receipt = m.receipt(stream, now)
		return false, nil
	})
	return receipt, err
}

func (m *Memory) renew(stream *memoryStream, lease *memoryLease, now time.Time) {
	lease.until = now.Add(lease.TTL)
	stream.keep(now, m.options.Retention)
}

func (m *Memory) receipt(stream *memoryStream, now time.Time) Receipt {
	return Receipt{Lagging: stream.held(now) && 4*stream.events.UnreadBytes() >= m.options.MaxStreamBytes}
}

// Append implements [Log].
func (m *Memory) Append(_ context.Context, id StreamID, batch Batch) (receipt Receipt, err error) {
	err = m.withStream(id, func(s *memorySession, stream *memoryStream, now time.Time) (bool, error) {
		defer func() { receipt = m.receipt(stream, now) }()
		if i := stream.findLease(batch.Lease); i >= 0 && !s.hasRoom(stream, &stream.leases[i], &batch, now, m.maxSessionBytes) {
			m.renew(stream, &stream.leases[i], now)
			return false, ErrNoRoom
		}
		if batch.Lease != "" || stream.finished() {
			if fresh, err := m.admit(stream, batch, now); !fresh {
				return false, err
			}
		}
		stream.events.Add(batch.Events, batch.Final, m.options.MaxStreamBytes, batch.Lease != "" && stream.held(now))
		stream.changed = now
		if len(batch.Events) > 0 {
			s.appends++
			stream.appended = s.appends
		}
		if batch.Disconnect > 0 && stream.disconnect == 0 {
			stream.disconnect, stream.disconnectAt = batch.Disconnect, stream.events.Last
		}
		return len(batch.Events) > 0 || batch.Final || batch.Disconnect > 0, nil
	})
	return receipt, err
}

// admit renews the batch's lease, or settles it if the batch is final. It reports
// whether the batch is new rather than a repeat.
func (m *Memory) admit(stream *memoryStream, batch Batch, now time.Time) (bool, error) {
	i := stream.findLease(batch.Lease)
	if i < 0 {
		return false, ErrSettled
	}
	lease := &stream.leases[i]
	m.renew(stream, lease, now)
	if batch.Serial != 0 && batch.Serial <= lease.serial {
		return false, nil
	}
	lease.serial = max(lease.serial, batch.Serial)
	if batch.Final {
		if stream.leases = slices.Delete(stream.leases, i, i+1); len(stream.leases) == 0 {
			stream.leases = nil
		}
		stream.keep(now, m.options.Retention)
	}
	return true, nil
}

// AppendAll implements [Log].
func (m *Memory) AppendAll(_ context.Context, data []byte, want func(Session) bool) error {
	now, events := time.Now(), [][]byte{data}
	for _, s := range m.snapshot() {
		if id, growth, ok := s.appendIf(want, events, m.options.MaxStreamBytes, now, &m.byteBudget); ok {
			m.signal(Signal{Kind: StreamChanged, Stream: id})
			m.grow(growth, &s.listening)
		}
	}
	return nil
}

// Claim implements [Log].
func (m *Memory) Claim(_ context.Context, id StreamID, claim Claim) (hold Hold, err error) {
	err = m.withStream(id, func(_ *memorySession, stream *memoryStream, now time.Time) (bool, error) {
		if claim.Resume {
			if claim.After > stream.events.Last {
				return false, ErrAhead
			}
			stream.events.Delivered = claim.After
		}
		stream.epoch++
		stream.holdTTL, stream.heldUntil, stream.disconnect = claim.TTL, now.Add(claim.TTL), 0
		hold = Hold{Cursor: Cursor{Stream: id, Epoch: stream.epoch, Seq: stream.events.Delivered}, Last: stream.events.Last, Finished: stream.finished()}
		if claim.Prime && !hold.Finished {
			stream.events.Add([][]byte{nil}, false, m.options.MaxStreamBytes, true)
		}
		return stream.epoch > 1, nil
	})
	return hold, err
}

// Since implements [Log].
func (m *Memory) Since(_ context.Context, cursor Cursor) (page Page, err error) {
	err = m.withStream(cursor.Stream, func(s *memorySession, stream *memoryStream, now time.Time) (bool, error) {
		if cursor.Epoch != stream.epoch {
			return false, ErrReplaced
		}
		if cursor.Seq > stream.events.Last {
			return false, ErrAhead
		}
		if stream.holdTTL > 0 {
			s.use(now)
		}
		stream.heldUntil = now.Add(stream.holdTTL)
		stream.read(&page, cursor.Seq, now)
		if page.Finished {
			stream.heldUntil = time.Time{} // The reader need not call Release, and a hold would prevent eviction.
		}
		page.Version = s.record.Version
		return false, nil
	})
	return page, err
}

// Release implements [Log].
func (m *Memory) Release(_ context.Context, cursor Cursor) error {
	return m.withStream(cursor.Stream, func(_ *memorySession, stream *memoryStream, _ time.Time) (bool, error) {
		if cursor.Epoch == stream.epoch {
			stream.heldUntil, stream.events.Delivered = time.Time{}, min(cursor.Seq, stream.events.Last)
		}
		return false, nil
	})
}
