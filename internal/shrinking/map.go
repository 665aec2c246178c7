// Package shrinking has a map that gives its memory back. Go's own keeps the
// size of its busiest moment, which a burst of sessions would make permanent.
package shrinking

import (
	"iter"
	"maps"
)

// Map is a map that is rebuilt when it has fallen to a quarter of its peak. The
// zero value is empty. It is not safe for concurrent changes.
type Map[K comparable, V any] struct {
	entries map[K]V
	peak    int
}

// smallPeak is the size below which a rebuild saves nothing worth having.
const smallPeak = 64

// Get returns the value for key, or the zero value.
func (m *Map[K, V]) Get(key K) V { return m.entries[key] }

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return len(m.entries) }

// Values yields the values in no order. The map may change meanwhile only by
// the deletion of the entry in hand.
func (m *Map[K, V]) Values() iter.Seq[V] { return maps.Values(m.entries) }

// Set stores value under key.
func (m *Map[K, V]) Set(key K, value V) {
	if m.entries == nil {
		m.entries = map[K]V{}
	}
	m.entries[key] = value
	m.peak = max(m.peak, len(m.entries))
}

// Delete removes key.
func (m *Map[K, V]) Delete(key K) {
	delete(m.entries, key)
	if m.peak > smallPeak && len(m.entries) < m.peak/4 {
		m.entries, m.peak = maps.Collect(maps.All(m.entries)), len(m.entries)
	}
}
