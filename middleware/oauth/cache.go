package oauth

import (
	"strings"
	"sync"
)

// cache holds verified tokens within a bound. When it is full it drops arbitrary
// ones, so that a hit writes nothing. A dropped token is just verified again.
type cache struct {
	maxBytes int

	mu      sync.RWMutex
	entries map[string]verified
	bytes   int
}

// entryBytes estimates the memory of a token and of the claims that are decoded from it.
func entryBytes(token string) int { return 1024 + 3*len(token) }

func (c *cache) get(token string) (verified, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry, ok := c.entries[token]
	return entry, ok
}

func (c *cache) put(token string, entry verified) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.entries[token]; !ok {
		c.bytes += entryBytes(token)
	}
	c.entries[strings.Clone(token)] = entry // the token may be a small part of a long header
	for other := range c.entries {
		if c.bytes <= c.maxBytes {
			break
		}
		delete(c.entries, other)
		c.bytes -= entryBytes(other)
	}
}
