package redisstore_test

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/store/redisstore"
)

// lossyProxy passes connections on to Redis, and can lose the reply to a command that has run.
type lossyProxy struct {
	next   atomic.Pointer[loss]
	copies sync.WaitGroup
}

type loss struct {
	marker    []byte // in the command
	meanwhile func() // runs before the client learns of the loss
}

// behindProxy returns a second store on the scene's server.
func (s *scene) behindProxy() (*redisstore.Store, *lossyProxy) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	p := &lossyProxy{}
	p.copies.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			p.connect(near, s.server.Addr)
		}
	})
	client := redis.NewClient(&redis.Options{Addr: listener.Addr().String()})
	s.t.Cleanup(func() {
		_, _ = client.Close(), listener.Close()
		p.copies.Wait()
	})
	return open(s.t, client, patient), p
}

// losing runs f, and hangs up in place of the reply to its first command that holds the marker.
func (p *lossyProxy) losing(t *testing.T, marker string, meanwhile, f func()) {
	t.Helper()
	p.next.Store(&loss{[]byte(marker), meanwhile})
	f()
	require.Nil(t, p.next.Load(), "no reply was lost")
}

func (p *lossyProxy) connect(near net.Conn, addr string) {
	far, err := net.Dial("tcp", addr)
	if err != nil {
		_ = near.Close()
		return
	}
	var due atomic.Pointer[loss]
	p.copy(far, near, func(command []byte) bool {
		if l := p.next.Load(); l != nil && bytes.Contains(command, l.marker) {
			due.Store(l)
		}
		return true
	})
	p.copy(near, far, func(reply []byte) bool {
		l := due.Swap(nil)
		if l == nil || bytes.Contains(reply, []byte("NOSCRIPT")) || !p.next.CompareAndSwap(l, nil) {
			return true
		}
		if l.meanwhile != nil {
			l.meanwhile()
		}
		return false
	})
}

func (p *lossyProxy) copy(to, from net.Conn, pass func([]byte) bool) {
	p.copies.Go(func() {
		defer to.Close()
		defer from.Close()
		buf := make([]byte, 64<<10)
		for n, err := from.Read(buf); err == nil && pass(buf[:n]); n, err = from.Read(buf) {
			_, _ = to.Write(buf[:n]) // the other direction notices a failure
		}
	})
}
