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

// changeStream runs change and settles the accounts after it. It creates the stream
// under the same lock, because one that has no lease yet would pass for finished.
func (m *Memory) changeStream(id StreamID, create bool, change streamChange) error {
	s, now, err := m.lock(id.Session)
	if err != nil {
		return err
	}
	stream, growth := m.find(s, id.Name, now), 0
	if stream == nil {
		if !create {
			s.mu.Unlock()
			return ErrNoStream
		}
		stream, growth = &memoryStream{name: id.Name, changed: now}, streamOverhead
		s.named.Set(id.Name, stream)
	}
	growth -= stream.bytes()
	signal, err := change(s, stream, now)
	growth += stream.bytes()
	s.mu.Unlock()

	if signal {
		m.signal(Signal{Kind: StreamChanged, Stream: id})
	}
	if growth != 0 {
		m.grow(growth, stream)
	}
	return err
}

// find returns nil for a stream that is unknown or past its retention.
func (m *Memory) find(s *memorySession, name string, now time.Time) *memoryStream {
	if name == "" {
		return &s.listening
	}
	stream := s.named.Get(name)
	if stream != nil && !now.Before(stream.keptUntil) {
		m.drop(s, stream)
		return nil
	}
	return stream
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
	return Receipt{Lagging: stream.held(now) && 4*stream.unread() >= m.options.MaxStreamBytes}
}

// Append implements [Log].
func (m *Memory) Append(_ context.Context, id StreamID, batch Batch) (receipt Receipt, err error) {
	err = m.withStream(id, func(_ *memorySession, stream *memoryStream, now time.Time) (bool, error) {
		defer func() { receipt = m.receipt(stream, now) }()
		if batch.Lease != "" || stream.finished() {
			if fresh, err := m.admit(stream, batch, now); !fresh {
				return false, err
			}
		}
		stream.add(batch.Events, batch.Final, m.options.MaxStreamBytes, batch.Lease != "" && stream.held(now))
		stream.changed = now
		if batch.Disconnect > 0 && stream.disconnect == 0 {
			stream.disconnect, stream.disconnectAt = batch.Disconnect, stream.last
		}
		return len(batch.Events) > 0 || batch.Final || batch.Disconnect > 0, nil
	})
	return receipt, err
}

// admit does what a batch means for its lease, and reports whether the batch is new.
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
		s.mu.Lock()
		if !s.live(now) || !want(s.record) {
			s.mu.Unlock()
			continue
		}
		stream, id := &s.listening, StreamID{Session: s.record.ID}
		before := stream.bytes()
		stream.add(events, false, m.options.MaxStreamBytes, false)
		stream.changed = now
		growth := stream.bytes() - before
		s.mu.Unlock()
		m.signal(Signal{Kind: StreamChanged, Stream: id})
		m.grow(growth, stream)
	}
	return nil
}

// Claim implements [Log].
func (m *Memory) Claim(_ context.Context, id StreamID, claim Claim) (hold Hold, err error) {
	err = m.withStream(id, func(_ *memorySession, stream *memoryStream, now time.Time) (bool, error) {
		if claim.Resume {
			if claim.After > stream.last {
				return false, ErrAhead
			}
			stream.delivered = claim.After
		}
		stream.epoch++
		stream.holdTTL, stream.heldUntil, stream.disconnect = claim.TTL, now.Add(claim.TTL), 0
		hold = Hold{Cursor: Cursor{Stream: id, Epoch: stream.epoch, Seq: stream.delivered}, Last: stream.last, Finished: stream.finished()}
		if claim.Prime && !hold.Finished {
			stream.add([][]byte{nil}, false, m.options.MaxStreamBytes, true)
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
		if cursor.Seq > stream.last {
			return false, ErrAhead
		}
		if stream.holdTTL > 0 {
			s.use(now)
		}
		stream.heldUntil = now.Add(stream.holdTTL)
		stream.read(&page, cursor.Seq, now)
		if page.Finished {
			stream.heldUntil = time.Time{} // no Release need follow, and a hold would bar eviction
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
			stream.heldUntil, stream.delivered = time.Time{}, min(cursor.Seq, stream.last)
		}
		return false, nil
	})
}
