package redisstore_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store"
)

func BenchmarkTouch(b *testing.B) {
	s := newScene(b)
	session := s.create(time.Hour)
	for b.Loop() {
		require.NoError(b, errorOf(s.Touch(b.Context(), session.ID, "")))
	}
}

func BenchmarkTouchByManyCallers(b *testing.B) {
	s := newScene(b)
	session := s.create(time.Hour)
	b.SetParallelism(128)
	b.ResetTimer()
	trips := s.meter.during(func() {
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				if _, err := s.Touch(b.Context(), session.ID, ""); err != nil {
					b.Error(err)
				}
			}
		})
	})
	b.ReportMetric(float64(trips)/float64(b.N), "trips/op")
}

func BenchmarkAppendAndRead(b *testing.B) {
	for _, size := range []int{1, 100} {
		b.Run(fmt.Sprintf("events=%d", size), func(b *testing.B) {
			s := newScene(b)
			stream := s.call(s.create(time.Hour), "a")
			hold, err := s.Claim(b.Context(), stream, store.Claim{TTL: time.Hour})
			require.NoError(b, err)
			batch := store.Batch{Lease: "call", Events: slices.Repeat([][]byte{bytes.Repeat([]byte("x"), 200)}, size)}
			for b.Loop() {
				batch.Serial++
				s.append(stream, batch)
				page, err := s.Since(b.Context(), hold.Cursor)
				require.NoError(b, err)
				hold.Cursor.Seq = page.Next
			}
		})
	}
}

func BenchmarkAppendAllToAThousandSessions(b *testing.B) {
	s := newScene(b)
	for range 1000 {
		s.create(time.Hour)
	}
	trips := s.meter.during(func() {
		for b.Loop() {
			require.NoError(b, s.AppendAll(b.Context(), []byte(listChanged), everyone))
		}
	})
	b.ReportMetric(float64(trips)/float64(b.N), "trips/op")
}
