package mcptest

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy is a load balancer that sends every request to the next server in turn.
// It records what passes, and can cut its clients' connections.
type Proxy struct {
	// URL has the path of the first server's.
	URL string

	t         testing.TB
	server    *httptest.Server
	transport *http.Transport

	mu      sync.Mutex
	targets []string
	turn    int
	passed  []Passage
}

// Passage is one request that got a response through a [Proxy].
type Passage struct {
	Method string
	Header http.Header
	Status int
}

// NewProxy starts a proxy before the servers at those URLs. It stops when the test ends.
func NewProxy(t testing.TB, urls ...string) *Proxy {
	p := &Proxy{t: t, transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	p.SetTargets(urls...)
	p.server = httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme = "http" }, // and the client's Host stays
		Transport:     p,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	})
	t.Cleanup(func() {
		_ = p.server.Listener.Close() // first, or a client could reconnect and keep Close waiting
		p.Cut()
		p.server.Close()
		p.transport.CloseIdleConnections()
	})
	first, err := url.Parse(urls[0])
	require.NoError(t, err)
	p.URL = p.server.URL + first.Path
	return p
}

// SetTargets replaces the servers.
func (p *Proxy) SetTargets(urls ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targets = nil
	for _, text := range urls {
		target, err := url.Parse(text)
		require.NoError(p.t, err)
		p.targets = append(p.targets, target.Host)
	}
}

// Cut drops every client's connection.
func (p *Proxy) Cut() { p.server.CloseClientConnections() }

// Passed returns the requests so far.
func (p *Proxy) Passed() []Passage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.passed)
}

// RoundTrip passes over a server that refuses the connection, as load balancers
// do. It never repeats a request that may have reached one.
func (p *Proxy) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	p.mu.Lock()
	targets, turn := p.targets, p.turn
	p.turn++
	p.mu.Unlock()
	// The server closes r.Body when the response begins. A transport that has yet
	// to read its end takes that for a failed write, and cuts the response short.
	var body []byte
	if r.Body != nil {
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	for i := range targets {
		attempt := r.Clone(r.Context())
		attempt.URL.Host = targets[(turn+i)%len(targets)]
		if r.Body != nil {
			attempt.Body = io.NopCloser(bytes.NewReader(body))
		}
		resp, err = p.transport.RoundTrip(attempt)
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" {
			break
		}
	}
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.passed = append(p.passed, Passage{Method: r.Method, Header: r.Header, Status: resp.StatusCode})
	}
	return resp, err
}
