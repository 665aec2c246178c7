//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
	"time"
)

// The servers that are compared.
const (
	serverBare      = "bare"
	serverMCPSSE    = "mcpsse"
	serverAdapter   = "mcpsse+gosdk"
	serverGoSDK     = "gosdk"
	serverMCPGo     = "mcpgo"
	serverTracing   = "mcpsse+tracing"
	serverRecording = "mcpsse+recording"
	serverRedis     = "mcpsse+redis"
)

// What the tools of every server send.
const (
	announcement = "notifications/tools/list_changed"
	countedText  = "counted"
	// progressMessage brings a notification to 150 bytes.
	progressMessage = "working through a long list"
)

// subject is a server under test.
type subject struct {
	handler  http.Handler
	announce func() error // sends the announcement to every stream
}

func newSubject(s settings, kind string) (subject, error) {
	switch s.serve {
	case serverBare:
		return newBare(kind), nil
	case serverGoSDK:
		return newGoSDK(kind), nil
	case serverMCPGo:
		return newMCPGo(kind), nil
	case serverMCPSSE, serverAdapter, serverTracing, serverRecording, serverRedis:
		return newMCPSSE(s)
	}
	return subject{}, fmt.Errorf("there is no server %q", s.serve)
}

// serve prints its address, and runs until its input ends.
func serve(s settings, kind string) error {
	subject, err := newSubject(s, kind)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with the process
		var err error
		switch r.URL.Path {
		case "/mcp":
			subject.handler.ServeHTTP(w, r)
		case "/announce":
			err = subject.announce()
		case "/stats":
			err = writeSnapshot(w, r, s.profile)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	fmt.Println(listener.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// snapshot is what a server process has used so far.
type snapshot struct {
	CPU                time.Duration
	Allocs, AllocBytes uint64
	RSS, Goroutines    int
	redisCPU           time.Duration
}

// writeSnapshot keeps its own work outside the measured span, at either end.
func writeSnapshot(w io.Writer, r *http.Request, profile string) error {
	var s snapshot
	begin := r.FormValue("begin") == "true"
	var errs []error
	if !begin {
		errs = append(errs, s.readUse(), stopProfile(profile))
	}
	if r.FormValue("settle") == "true" {
		runtime.GC() // the second collection, in FreeOSMemory, empties the pools
		debug.FreeOSMemory()
	}
	errs = append(errs, s.readSize())
	if begin {
		errs = append(errs, startProfile(profile), s.readUse())
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(s)
}

func (s *snapshot) readUse() error {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	s.CPU, s.Allocs, s.AllocBytes = time.Duration(usage.Utime.Nano()+usage.Stime.Nano()), memory.Mallocs, memory.TotalAlloc
	return err
}

func (s *snapshot) readSize() error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	s.RSS, s.Goroutines = resident*os.Getpagesize(), runtime.NumGoroutine()
	return err
}

func startProfile(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path) // closed when the process ends
	if err != nil {
		return err
	}
	return pprof.StartCPUProfile(file)
}

func stopProfile(path string) error {
	if path == "" {
		return nil
	}
	pprof.StopCPUProfile()
	file, err := os.Create(path + ".heap")
	if err != nil {
		return err
	}
	runtime.GC()
	return errors.Join(pprof.WriteHeapProfile(file), file.Close())
}
