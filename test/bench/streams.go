//go:build linux

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"
)

type listener struct {
	conn *conn
	events
}

// listen opens n listening streams, each with a session of its own where the revision has them.
func (r *run) listen(n int) ([]listener, error) {
	for len(r.openers) < 8 {
		opener, err := r.dial()
		if err != nil {
			return nil, err
		}
		r.openers = append(r.openers, opener)
	}
	listeners := make([]listener, n)
	return listeners, r.parallel(len(r.openers), func(first int) (latencies []time.Duration, err error) {
		for i := first; i < n && err == nil; i += len(r.openers) {
			began := time.Now()
			listeners[i], err = r.listenOnce(r.openers[first])
			latencies = append(latencies, time.Since(began))
		}
		return latencies, err
	})
}

func (r *run) listenOnce(opener *conn) (listener, error) {
	if r.kind == kindListen {
		return r.subscribe()
	}
	session, err := opener.openSession()
	if err != nil {
		return listener{}, err
	}
	return r.openStream(request("GET", "/mcp", session, ""))
}

// subscribe opens a stream under 2026-07-28, and waits for its acknowledgement.
func (r *run) subscribe() (listener, error) {
	l, err := r.openStream(request("POST", "/mcp", []string{"Mcp-Protocol-Version: " + statelessRevision, "Mcp-Method: subscriptions/listen"},
		`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":`+statelessMeta+`}}`))
	if err != nil {
		return l, err
	}
	data, err := l.next()
	if err == nil && !bytes.Contains(data, []byte("notifications/subscriptions/acknowledged")) {
		err = fmt.Errorf("a wrong acknowledgement: %q", data)
	}
	return l, err
}

func (r *run) openStream(req []byte) (listener, error) {
	c, err := r.dial()
	if err != nil {
		return listener{}, err
	}
	resp, err := c.send(req)
	if err != nil {
		return listener{}, err
	}
	if kind := resp.Header.Get("Content-Type"); kind != "text/event-stream" {
		return listener{}, fmt.Errorf("a request for a stream was answered with %q", kind)
	}
	return listener{c, events{bufio.NewReaderSize(resp.Body, 512)}}, nil
}

// idle holds n streams open. Its CPU time is that of opening a session and its stream.
func idle(n int) func(*run) (func(time.Duration) error, error) {
	return func(r *run) (func(time.Duration) error, error) {
		_, err := r.listen(100)
		return func(time.Duration) error {
			_, err := r.listen(n / turns)
			return err
		}, err
	}
}

// broadcast sends one notification to n streams, and the next when all have it.
func broadcast(n int) func(*run) (func(time.Duration) error, error) {
	return func(r *run) (func(time.Duration) error, error) {
		listeners, err := r.listen(n)
		if err != nil {
			return nil, err
		}
		return func(time.Duration) error { return r.announce(listeners) }, r.announce(listeners)
	}
}

func (r *run) announce(listeners []listener) error {
	const readers = 4
	began, before := time.Now(), r.operations
	if _, _, err := r.control.roundTrip(request("POST", "/announce", nil, "")); err != nil {
		return err
	}
	err := r.parallel(readers, func(first int) (latencies []time.Duration, err error) {
		for i := first; i < len(listeners); i += readers {
			_ = listeners[i].conn.tcp.SetReadDeadline(began.Add(10 * time.Second)) // the read reports a dead connection
			switch data, err := listeners[i].next(); {
			case errors.Is(err, os.ErrDeadlineExceeded): // counted below
			case err != nil:
				return nil, err
			case !bytes.Contains(data, []byte(announcement)):
				return nil, fmt.Errorf("a wrong notification: %q", data)
			default:
				latencies = append(latencies, time.Since(began))
			}
		}
		return latencies, nil
	})
	r.lost += len(listeners) - (r.operations - before)
	return err
}
