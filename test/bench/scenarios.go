//go:build linux

package main

import (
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

var kinds = []string{kindSession, kindStateless, kindProgress, kindIdle, kindBroadcast, kindLarge}

type scenario struct {
	name, kind string
	// load sets a run up and warms it. The func that it returns takes a turn: one
	// operation, or as many as fit the time.
	load func(*run) (func(time.Duration) error, error)
	// window is the time of all its turns together. Without one, each turn is a fixed part of the work.
	window time.Duration
	// crowded keeps its servers from being up at once, whose streams would be too many open files.
	crowded bool
	// growth says that it is there only to be compared with another size.
	growth bool
	// tenth names the scenario of a tenth the size, and scale is what an operation
	// is worth in that one's, where that is not 1.
	tenth string
	scale float64
}

const (
	connections = 32
	smallText   = 16
	mebibyte    = 1 << 20
	window      = 800 * time.Millisecond
)

func calls(sessions int, stateless bool) echo {
	return echo{connections: connections, sessions: sessions, size: smallText, stateless: stateless}
}

func largeCalls(size int) echo { return echo{connections: 2, sessions: 2, size: size} }

var scenarios = []scenario{
	{name: kindSession, kind: kindSession, load: calls(connections, false).load, window: window},
	{name: kindStateless, kind: kindStateless, load: calls(0, true).load, window: window},
	{name: kindProgress, kind: kindProgress, load: progress(50_000), window: window / 2},
	{name: kindIdle, kind: kindIdle, load: idle(5000), crowded: true, tenth: "idle/500"},
	{name: kindBroadcast, kind: kindBroadcast, load: broadcast(2000), window: window},
	{name: kindLarge, kind: kindLarge, load: largeCalls(mebibyte).load, window: window / 2},

	{name: "echo-session/500", kind: kindSession, load: calls(500, false).load, window: window / 2, growth: true},
	{name: "echo-session/5000", kind: kindSession, load: calls(5000, false).load, window: window / 2, growth: true, tenth: "echo-session/500"},
	{name: "echo-stateless/500", kind: kindStateless, load: calls(500, true).load, window: window / 2, growth: true},
	{name: "echo-stateless/5000", kind: kindStateless, load: calls(5000, true).load, window: window / 2, growth: true, tenth: "echo-stateless/500"},
	{name: "progress/500000", kind: kindProgress, load: progress(500_000), window: window / 2, growth: true, tenth: kindProgress},
	{name: "idle/500", kind: kindIdle, load: idle(500), crowded: true, growth: true},
	{name: "broadcast/1000", kind: kindBroadcast, load: broadcast(1000), window: window / 2, crowded: true, growth: true},
	{name: "broadcast/10000", kind: kindBroadcast, load: broadcast(10_000), window: window / 2, crowded: true, growth: true, tenth: "broadcast/1000"},
	{name: "large/10MiB", kind: kindLarge, load: largeCalls(10 * mebibyte).load, window: window, growth: true, tenth: kindLarge, scale: 10},
}

func (sc scenario) servers() []string {
	if sc.growth {
		return []string{serverMCPSSE, serverAdapter}
	}
	servers := []string{serverBare, serverMCPSSE, serverAdapter, serverGoSDK, serverOnMCPGo, serverMCPGo}
	if sc.kind != kindIdle && sc.kind != kindBroadcast { // those call no tool
		servers = append(servers, serverStdJSON)
	}
	if sc.kind == kindSession || sc.kind == kindStateless {
		servers = append(servers, serverPlugins)
	}
	return append(servers, serverTracing, serverRecording, serverRedis)
}
