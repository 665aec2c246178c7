package ssehandler_test

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// pipeNetwork joins clients to listeners, by address, without a socket: a
// goroutine that waits on a real one would keep synctest's clock from moving.
type pipeNetwork map[string]*pipeListener

type pipeListener struct {
	addr    net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (n pipeNetwork) listen() net.Listener {
	l := &pipeListener{
		addr:  &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: len(n) + 1},
		conns: make(chan net.Conn), closed: make(chan struct{}),
	}
	n[l.addr.String()] = l
	return l
}

func (n pipeNetwork) dial(_ context.Context, _, addr string) (net.Conn, error) {
	l := n[addr]
	if l == nil {
		return nil, fmt.Errorf("nothing listens at %s", addr)
	}
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return l.addr }
