package adapter

import (
	"slices"

	"github.com/mcpsse/mcpsse/internal/protocol"
)

// KnownRevisions returns those of a server's revisions that the transport can serve.
func KnownRevisions(spoken []string) []string {
	return slices.DeleteFunc(slices.Clone(spoken), func(name string) bool { return !IsKnownRevision(name) })
}

// IsKnownRevision reports whether the transport can serve a protocol revision.
func IsKnownRevision(name string) bool {
	_, known := protocol.Lookup(name)
	return known
}
