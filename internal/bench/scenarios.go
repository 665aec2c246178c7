//go:build linux

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The kinds of scenario, which decide how a server is set up.
const (
	kindSession   = "echo-session"
	kindStateless = "echo-stateless"
	kindProgress  = "progress"
	kindIdle      = "idle"
	kindBroadcast = "broadcast"
	kindLarge     = "large"
)

type scenario struct {
	name, kind string
	load       func(*run) error
	growth     bool
}

const (
	connections = 32
	smallText   = 16
	mebibyte    = 1 << 20
	// window is how long the scenarios that can go on for ever are measured.
	window = 800 * time.Millisecond
)

// A name with a slash gives a size, and is there to be compared with a tenth of it.
var scenarios = []scenario{
	{name: kindSession, kind: kindSession, load: echo{connections: connections, sessions: connections, size: smallText}.load},
	{name: kindStateless, kind: kindStateless, load: echo{connections: connections, size: smallText, stateless: true}.load},
	{name: kindProgress, kind: kindProgress, load: progress(50_000)},
	{name: kindIdle, kind: kindIdle, load: idle(5000)},
	{name: kindBroadcast, kind: kindBroadcast, load: broadcast(2000)},
	{name: kindLarge, kind: kindLarge, load: echo{connections: 2, sessions: 2, size: mebibyte}.load},

	{name: "echo-session/500", kind: kindSession, growth: true, load: echo{connections: connections, sessions: 500, size: smallText}.load},
	{name: "echo-session/5000", kind: kindSession, growth: true, load: echo{connections: connections, sessions: 5000, size: smallText}.load},
	{name: "echo-stateless/500", kind: kindStateless, growth: true, load: echo{connections: connections, sessions: 500, size: smallText, stateless: true}.load},
	{name: "echo-stateless/5000", kind: kindStateless, growth: true, load: echo{connections: connections, sessions: 5000, size: smallText, stateless: true}.load},
	{name: "progress/500000", kind: kindProgress, growth: true, load: progress(500_000)},
	{name: "idle/500", kind: kindIdle, growth: true, load: idle(500)},
	{name: "broadcast/1000", kind: kindBroadcast, growth: true, load: broadcast(1000)},
	{name: "broadcast/10000", kind: kindBroadcast, growth: true, load: broadcast(10_000)},
	{name: "large/10MiB", kind: kindLarge, growth: true, load: echo{connections: 2, sessions: 2, size: 10 * mebibyte}.load},
}

func (sc scenario) servers() []string {
	if sc.growth {
		return []string{serverMCPSSE, serverAdapter}
	}
	return []string{serverBare, serverMCPSSE, serverAdapter, serverGoSDK, serverMCPGo, serverTracing, serverRecording, serverRedis}
}

func echoText(size int) string { return strings.Repeat("hello, benchmark", size/smallText) }

// echo calls a tool in a closed loop. Stateless calls leave the sessions idle.
type echo struct {
	connections, sessions, size int
	stateless                   bool
}

func (e echo) load(r *run) error {
	text := echoText(e.size)
	arguments := `{"text":"` + text + `"}`
	statelessCall := request("POST", "/mcp",
		[]string{"Mcp-Protocol-Version: " + statelessRevision, "Mcp-Method: tools/call", "Mcp-Name: echo"},
		toolCall("echo", arguments, `{"io.modelcontextprotocol/protocolVersion":"`+statelessRevision+`",`+
			`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1.0.0"},"io.modelcontextprotocol/clientCapabilities":{}}`))
	callers := make([]caller, e.connections)
	for i := range callers {
		c, err := r.dial()
		if err != nil {
			return err
		}
		if callers[i] = (caller{conn: c, want: text}); e.stateless {
			callers[i].requests = [][]byte{statelessCall}
		}
	}
	if err := r.parallel(len(callers), func(first int) ([]time.Duration, error) {
		for c, i := &callers[first], first; i < e.sessions; i += len(callers) {
			session, err := c.conn.openSession()
			if err != nil {
				return nil, err
			}
			if !e.stateless {
				c.requests = append(c.requests, request("POST", "/mcp", session, toolCall("echo", arguments, "")))
			}
		}
		return nil, nil
	}); err != nil {
		return err
	}
	callAll := func(d time.Duration) error {
		return r.parallel(len(callers), func(i int) ([]time.Duration, error) { return callers[i].callFor(d) })
	}
	if err := callAll(window / 4); err != nil {
		return err
	}
	return r.measured(false, func() error { return callAll(window) })
}

type caller struct {
	conn     *conn
	requests [][]byte // sent in turn
	turn     int
	want     string
	checked  []byte // the last reply that was decoded; one that equals it needs no decoding
}

func (c *caller) callFor(d time.Duration) (latencies []time.Duration, err error) {
	for end := time.Now().Add(d); time.Now().Before(end); c.turn++ {
		began := time.Now()
		_, body, err := c.conn.roundTrip(c.requests[c.turn%len(c.requests)])
		if err != nil {
			return nil, err
		}
		latencies = append(latencies, time.Since(began))
		if c.checked == nil || !bytes.Equal(body, c.checked) {
			data := body
			if _, last, streamed := bytes.Cut(body[max(bytes.LastIndex(body, []byte("data: {")), 0):], []byte("data: ")); streamed {
				data = last // a call that took long
			}
			if err := checkReply(data, c.want); err != nil {
				return nil, err
			}
			c.checked = bytes.Clone(body)
		}
	}
	return latencies, nil
}

// parallel counts an operation for each latency that the workers return.
func (r *run) parallel(workers int, work func(i int) ([]time.Duration, error)) error {
	latencies, errs := make([][]time.Duration, workers), make([]error, workers)
	var wg sync.WaitGroup
	for i := range workers {
		wg.Go(func() { latencies[i], errs[i] = work(i) })
	}
	wg.Wait()
	for i := range workers {
		if errs[i] != nil {
			return errs[i]
		}
		r.latencies = append(r.latencies, latencies[i]...)
		r.operations += len(latencies[i])
	}
	return nil
}

// progress makes calls that each send n events, one call at a time.
func progress(n int) func(*run) error {
	return func(r *run) error {
		c, err := r.dial()
		if err != nil {
			return err
		}
		session, err := c.openSession()
		if err != nil {
			return err
		}
		if err := r.count(c, session, 5000); err != nil {
			return err
		}
		return r.measured(false, func() (err error) {
			for end := time.Now().Add(window / 2); err == nil && time.Now().Before(end); {
				err = r.count(c, session, n)
			}
			return err
		})
	}
}

func (r *run) count(c *conn, session []string, n int) error {
	began := time.Now()
	resp, err := c.send(request("POST", "/mcp", session, toolCall("count", fmt.Sprintf(`{"n":%d}`, n), `{"progressToken":"p"}`)))
	if err != nil {
		return err
	}
	stream := events{bufio.NewReaderSize(resp.Body, 64<<10)}
	for got, last := 0, 0; ; got++ {
		data, err := stream.next()
		if err != nil {
			return err
		}
		_, rest, isProgress := bytes.Cut(data, []byte(`"progress":`))
		if !isProgress {
			r.operations, r.lost, r.latencies = r.operations+got, r.lost+n-got, append(r.latencies, time.Since(began))
			err := checkReply(data, countedText)
			_, unread := io.Copy(io.Discard, stream)
			return errors.Join(err, unread)
		}
		step, err := strconv.Atoi(string(rest[:max(bytes.IndexAny(rest, ",}"), 0)]))
		if err != nil || step <= last || step > n || !bytes.Contains(data, []byte(progressMessage)) {
			return fmt.Errorf("after step %d, a wrong event: %q", last, data)
		}
		last = step
	}
}

type listener struct {
	conn *conn
	events
}

// listen opens n sessions, and a listening stream on each.
func (r *run) listen(n int) ([]listener, error) {
	const openers = 8
	listeners := make([]listener, n)
	return listeners, r.parallel(openers, func(first int) (latencies []time.Duration, err error) {
		opener, err := r.dial()
		for i := first; i < n && err == nil; i += openers {
			began := time.Now()
			listeners[i], err = r.listenOnce(opener)
			latencies = append(latencies, time.Since(began))
		}
		return latencies, err
	})
}

func (r *run) listenOnce(opener *conn) (listener, error) {
	session, err := opener.openSession()
	if err != nil {
		return listener{}, err
	}
	c, err := r.dial()
	if err != nil {
		return listener{}, err
	}
	resp, err := c.send(request("GET", "/mcp", session, ""))
	if err != nil {
		return listener{}, err
	}
	if kind := resp.Header.Get("Content-Type"); kind != "text/event-stream" {
		return listener{}, fmt.Errorf("a GET was answered with %q", kind)
	}
	return listener{c, events{bufio.NewReaderSize(resp.Body, 512)}}, nil
}

// idle holds n streams open. Its CPU time is that of opening a session and its stream.
func idle(n int) func(*run) error {
	return func(r *run) error {
		if _, err := r.listen(100); err != nil {
			return err
		}
		return r.measured(true, func() error {
			_, err := r.listen(n)
			return err
		})
	}
}

// broadcast sends one notification to n streams, and the next when all have it.
func broadcast(n int) func(*run) error {
	return func(r *run) error {
		listeners, err := r.listen(n)
		if err != nil {
			return err
		}
		if err := r.announce(listeners); err != nil {
			return err
		}
		return r.measured(false, func() (err error) {
			for end := time.Now().Add(window); err == nil && time.Now().Before(end); {
				err = r.announce(listeners)
			}
			return err
		})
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
