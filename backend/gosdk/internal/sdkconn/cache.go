package sdkconn

import (
	"runtime"
	"sync"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// ServerCache finds the [Server] for an [mcp.Server]. It holds both weakly, because an application
// may make a new server for every request. The mcp.Server keeps its Server alive through the
// middleware. The zero value is ready to use.
type ServerCache struct {
	mu      sync.Mutex
	servers map[weak.Pointer[mcp.Server]]weak.Pointer[Server]
}

// Get returns the one Server for server, or nil if server is nil.
func (c *ServerCache) Get(server *mcp.Server) *Server {
	if server == nil {
		return nil
	}
	key := weak.Make(server)
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.servers[key].Value(); s != nil {
		return s
	}
	s := NewServer(server)
	s.installMiddleware()
	if c.servers == nil {
		c.servers = map[weak.Pointer[mcp.Server]]weak.Pointer[Server]{}
	}
	c.servers[key] = weak.Make(s)
	runtime.AddCleanup(server, c.forget, key)
	return s
}

func (c *ServerCache) forget(key weak.Pointer[mcp.Server]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.servers, key)
}
