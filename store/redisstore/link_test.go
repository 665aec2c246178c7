package redisstore_test

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// link is a TCP proxy to Redis, which can be slow and can swallow what Redis sends.
type link struct {
	addr     string
	up, down wire
	// deafSubscribers and deafAfter make connections silent: those that have subscribed, or have sent those bytes.
	deafSubscribers atomic.Bool
	deafAfter       atomic.Pointer[string]
}

// wire is one direction of a link, which all connections share.
type wire struct {
	bytes atomic.Int64
	rate  atomic.Int64 // bits a second, or zero for no limit

	mu   sync.Mutex
	free time.Time
}

func (w *wire) carry(n int) {
	w.bytes.Add(int64(n))
	rate := w.rate.Load()
	if rate == 0 {
		return
	}
	w.mu.Lock()
	if earliest := time.Now().Add(-10 * time.Millisecond); w.free.Before(earliest) { // makes up for sleeping too long
		w.free = earliest
	}
	w.free = w.free.Add(time.Duration(8*n) * time.Second / time.Duration(rate))
	arrival := w.free
	w.mu.Unlock()
	time.Sleep(time.Until(arrival))
}

func (l *link) throttle(bitsPerSecond int64) {
	l.up.rate.Store(bitsPerSecond)
	l.down.rate.Store(bitsPerSecond)
}

// newLink returns a link to addr, and a client with default options that uses it.
func newLink(t testing.TB, addr string) (*link, *redis.Client) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &link{addr: addr}
	var copies sync.WaitGroup
	copies.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			l.connect(near, &copies)
		}
	})
	client := redis.NewClient(&redis.Options{Addr: listener.Addr().String()})
	t.Cleanup(func() {
		_, _ = client.Close(), listener.Close()
		l.throttle(0)
		copies.Wait()
	})
	return l, client
}

func (l *link) connect(near net.Conn, copies *sync.WaitGroup) {
	far, err := net.Dial("tcp", l.addr)
	if err != nil {
		_ = near.Close()
		return
	}
	var subscribed, deaf atomic.Bool
	forward := func(to, from net.Conn, w *wire, pass func([]byte) bool) {
		defer to.Close()
		defer from.Close()
		buf := make([]byte, 32<<10)
		for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
			if w.carry(n); pass(buf[:n]) {
				_, _ = to.Write(buf[:n]) // the other direction notices a failure
			}
		}
	}
	copies.Go(func() {
		forward(far, near, &l.up, func(command []byte) bool {
			if bytes.Contains(command, []byte("\r\nsubscribe\r\n")) {
				subscribed.Store(true)
			}
			if marker := l.deafAfter.Load(); marker != nil && bytes.Contains(command, []byte(*marker)) {
				deaf.Store(true)
			}
			return true
		})
	})
	copies.Go(func() {
		forward(near, far, &l.down, func([]byte) bool { return !deaf.Load() && (!subscribed.Load() || !l.deafSubscribers.Load()) })
	})
}
