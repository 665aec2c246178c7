package redistest

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
)

// Migration is a slot on its way to another primary, in the steps that redis-cli takes.
type Migration struct {
	From, To *Server

	cluster *Cluster
	slot    int
}

// BeginMigration marks a slot as IMPORTING and MIGRATING, and moves no key yet. If to is
// nil, the slot goes to the first other primary.
func (c *Cluster) BeginMigration(slot int, to *Server) *Migration {
	c.t.Helper()
	from := c.Owner(slot)
	if to == nil {
		to = slices.DeleteFunc(c.Primaries(), func(s *Server) bool { return s == from })[0]
	}
	to.must("CLUSTER", "SETSLOT", slot, "IMPORTING", c.ids[from])
	from.must("CLUSTER", "SETSLOT", slot, "MIGRATING", c.ids[to])
	return &Migration{From: from, To: to, cluster: c, slot: slot}
}

// Keys returns the keys of the slot that have not moved.
func (m *Migration) Keys() []string { return m.keys(1 << 20) }

func (m *Migration) keys(limit int) []string {
	keys, err := m.From.must("CLUSTER", "GETKEYSINSLOT", m.slot, limit).StringSlice()
	require.NoError(m.cluster.t, err)
	return keys
}

// Move moves keys with one MIGRATE, which fails with BUSYKEY if one exists on both sides.
func (m *Migration) Move(keys ...string) error {
	args := []any{"MIGRATE", "127.0.0.1", m.To.port(), "", 0, patience.Milliseconds(), "KEYS"}
	for _, key := range keys {
		args = append(args, key)
	}
	return m.From.do(args...).Err()
}

// Finish moves the remaining keys, ten at a time, and hands the slot over.
func (m *Migration) Finish() error {
	c := m.cluster
	for keys := m.keys(10); len(keys) > 0; keys = m.keys(10) {
		if err := m.Move(keys...); err != nil {
			return fmt.Errorf("moving %q: %w", keys, err)
		}
	}
	// The new owner must be the first to know, and the old one the second.
	others := slices.DeleteFunc(c.Primaries(), func(s *Server) bool { return s == m.To || s == m.From })
	for _, s := range append([]*Server{m.To, m.From}, others...) {
		if err := s.do("CLUSTER", "SETSLOT", m.slot, "NODE", c.ids[m.To]).Err(); err != nil {
			return fmt.Errorf("handing over slot %d: %w", m.slot, err)
		}
	}
	await(c.t, "the slot's new owner to be known", func() bool { return c.Owner(m.slot) == m.To })
	return nil
}

// Reshard moves each slot to another primary.
func (c *Cluster) Reshard(slots ...int) error {
	for _, slot := range slots {
		primaries := c.Primaries()
		next := primaries[(slices.Index(primaries, c.Owner(slot))+1)%len(primaries)]
		if err := c.BeginMigration(slot, next).Finish(); err != nil {
			return err
		}
	}
	return nil
}
