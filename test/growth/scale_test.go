//go:build !race

package growth

const abandonedSessions = 20_000
