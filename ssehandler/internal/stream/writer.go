package stream

import (
	"bytes"
	"errors"
	"time"

	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/ssehandler/internal/lifecycle"
	"github.com/mcpsse/mcpsse/ssehandler/internal/session"
	"github.com/mcpsse/mcpsse/store"
)

// maxLagPause is the longest pause between two checks on a reader that lags.
const maxLagPause = 100 * time.Millisecond

// Writer appends the messages of one POST's calls to a stream. Its lease says that
// they still owe their responses; if it lapses, a [Reader] answers for them.
// One goroutine at a time uses a writer.
type Writer struct {
	config  *Config
	session *session.Session
	stream  store.StreamID
	lease   string
	serial  uint64 // numbers the batches, so that one which is sent twice is stored once
	lagging bool   // a connected reader is far behind
}

// OpenWriter takes a lease on a stream for the requests with those ids, and
// creates the stream if it is new. If it succeeds, the caller must call Close.
func OpenWriter(config *Config, s *session.Session, name string, ids [][]byte) (*Writer, error) {
	w := &Writer{config: config, session: s, stream: s.Stream(name), lease: protocol.Random(8)}
	lease := store.Lease{ID: w.lease, TTL: leaseTTL, Note: bytes.Join(ids, []byte("\n"))}
	receipt, err := config.Log.Open(config.Replica.Context(), w.stream, lease)
	if err != nil {
		if name == session.Listening {
			// The lease may have been taken all the same. A reader would then answer a request that was refused.
			go w.Append(store.Batch{Final: true})
		}
		return nil, err
	}
	w.lagging = receipt.Lagging
	config.Replica.BeginWork()
	s.Streams.AddWriter(name)
	return w, nil
}

// Close says that nothing more will be appended.
func (w *Writer) Close() {
	w.session.Streams.RemoveWriter(w.stream.Name)
	if w.config.Replica.Reached(lifecycle.ServerStopping) {
		w.session.Streams.Wake(w.stream.Name) // its reader may be staying only for this writer
	}
	w.config.Replica.EndWork()
}

// Append stores a batch and renews the lease. It tries again for as long as the store is
// down, and reports false once the stream or its session is gone, or the replica has retired.
func (w *Writer) Append(batch store.Batch) bool {
	w.serial++
	batch.Lease, batch.Serial = w.lease, w.serial
	if len(batch.Events) > 0 {
		defer w.renewMeanwhile()()
	}
	for began := time.Now(); ; {
		receipt, err := w.config.Log.Append(w.config.Replica.Context(), w.stream, batch)
		if err == nil {
			w.lagging = receipt.Lagging
			return true
		}
		if errors.Is(err, store.ErrSettled) || errors.Is(err, store.ErrNoStream) {
			return false
		}
		w.session.HandleStoreError(err)
		if errors.Is(err, store.ErrNotFound) || time.Since(began) > w.config.SessionTTL || !w.sleep(RetryPause) {
			return false
		}
	}
}

// AwaitReader waits while a connected reader is far behind, and reports false as Append does.
// It polls: the reader may be on another replica, and still has megabytes to write.
func (w *Writer) AwaitReader() bool {
	for pause := time.Millisecond; w.lagging; pause = min(2*pause, maxLagPause) {
		if !w.sleep(pause) || !w.Append(store.Batch{}) {
			return false
		}
	}
	return true
}

func (w *Writer) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-w.config.Replica.Context().Done():
		return false
	}
}
