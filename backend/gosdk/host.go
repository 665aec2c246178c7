package gosdk

import (
	"context"
	"runtime"
	"sync"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend"
)

// host is what the adapter keeps for one server. As a context key it finds the
// link on which that server received a message.
type host struct {
	server  *mcp.Server
	install sync.Once

	probing sync.Once
	probed  probe
	params  sync.Map // tool name to *toolParams
}

// hostCache finds the host of a server without keeping either alive: a getServer
// may make a new server for every request. A server holds its host through the middleware.
type hostCache struct {
	mu    sync.Mutex
	hosts map[weak.Pointer[mcp.Server]]weak.Pointer[host]
}

func (c *hostCache) get(server *mcp.Server) *host {
	if server == nil {
		return nil
	}
	key := weak.Make(server)
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.hosts[key].Value(); h != nil {
		return h
	}
	h := &host{server: server}
	h.installMiddleware()
	if c.hosts == nil {
		c.hosts = map[weak.Pointer[mcp.Server]]weak.Pointer[host]{}
	}
	c.hosts[key] = weak.Make(h)
	runtime.AddCleanup(server, c.forget, key)
	return h
}

func (c *hostCache) forget(key weak.Pointer[mcp.Server]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.hosts, key)
}

func (h *host) installMiddleware() {
	h.install.Do(func() { h.server.AddReceivingMiddleware(h.middleware) })
}

// connect opens an SDK connection. Both arguments are nil for a request without a session.
func (h *host) connect(session backend.Session, state *mcp.ServerSessionState) (*link, error) {
	h.installMiddleware()
	l := newLink(session)
	var err error
	l.sdk, err = h.server.Connect(context.WithValue(context.Background(), h, l), l, &mcp.ServerSessionOptions{State: state})
	return l, err
}
