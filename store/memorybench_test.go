package store

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var message = [][]byte{make([]byte, 128)}

// check keeps testify's own cost out of the measured loops.
func check(b *testing.B, err error) {
	if err != nil {
		require.NoError(b, err)
	}
}

// All that a quick call in a session asks of the store.
func BenchmarkTouch(b *testing.B) {
	f, ctx := newFixture(b, MemoryOptions{}), b.Context()
	ids := make([]string, 1024)
	for i := range ids {
		ids[i] = f.listening().Session
	}
	var next atomic.Int64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for i := int(next.Add(101)); pb.Next(); i++ {
			if _, err := f.Touch(ctx, ids[i%len(ids)], ""); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkCreateAndDelete(b *testing.B) {
	f, ctx := newFixture(b, MemoryOptions{}), b.Context()
	b.ReportAllocs()
	for b.Loop() {
		check(b, f.Create(ctx, Session{ID: sessionID, TTL: time.Hour}, 1))
		_, err := f.Delete(ctx, sessionID)
		check(b, err)
	}
}

func BenchmarkAppendAndRead(b *testing.B) {
	f, ctx := newFixture(b, MemoryOptions{}), b.Context()
	cursor := f.hold(f.listening())
	b.ReportAllocs()
	for b.Loop() {
		_, err := f.Append(ctx, cursor.Stream, Batch{Events: message})
		check(b, err)
		page, err := f.Since(ctx, cursor)
		check(b, err)
		cursor.Seq = page.Next
	}
}

// The store is small, so that the figure includes the eviction of finished streams.
func BenchmarkStreamedCall(b *testing.B) {
	f, ctx := newFixture(b, MemoryOptions{MaxBytes: 8 << 20}), b.Context()
	stream := f.listening()
	b.ReportAllocs()
	for n := 0; b.Loop(); n++ {
		stream.Name = strconv.Itoa(n)
		_, err := f.Open(ctx, stream, Lease{ID: leaseID, TTL: time.Minute})
		check(b, err)
		hold, err := f.Claim(ctx, stream, Claim{Prime: true, TTL: time.Minute})
		check(b, err)
		_, err = f.Append(ctx, stream, Batch{Events: message, Lease: leaseID, Final: true})
		check(b, err)
		page, err := f.Since(ctx, hold.Cursor)
		check(b, err)
		hold.Cursor.Seq = page.Next
		check(b, f.Release(ctx, hold.Cursor))
	}
}

func BenchmarkAppendAllTo10000(b *testing.B) {
	f, ctx := newFixture(b, MemoryOptions{MaxStreamBytes: 4 * kib}), b.Context()
	for range 10_000 {
		f.listening()
	}
	b.ReportAllocs()
	for b.Loop() {
		check(b, f.AppendAll(ctx, message[0], func(Session) bool { return true }))
	}
}

func BenchmarkDeleteExpiredAmong100000(b *testing.B) {
	f := newFixture(b, MemoryOptions{})
	for range 100_000 {
		f.listening()
	}
	b.ReportAllocs()
	for b.Loop() {
		f.sweep()
	}
}

func BenchmarkParseEventID(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_, err := ParseEventID(sessionID + "~call-1_1234")
		check(b, err)
	}
}
