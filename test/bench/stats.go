//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
	"time"
)

// This file is what a server process reports of itself.

// use is what has been used so far.
type use struct {
	CPU                time.Duration
	Allocs, AllocBytes int64
	redisCPU           time.Duration
}

// add counts what was used between two readings.
func (u *use) add(before, after use) {
	u.CPU += after.CPU - before.CPU
	u.Allocs += after.Allocs - before.Allocs
	u.AllocBytes += after.AllocBytes - before.AllocBytes
	u.redisCPU += after.redisCPU - before.redisCPU
}

// writeUse waits for a collection in progress, so that the turn which set it off pays for it.
func writeUse(w io.Writer) error {
	debug.SetGCPercent(debug.SetGCPercent(-1))
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(use{
		CPU: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), Allocs: int64(memory.Mallocs), AllocBytes: int64(memory.TotalAlloc),
	})
}

// size is what is held now.
type size struct{ RSS, Goroutines int }

// writeSize first collects garbage and returns free memory, where memory is what counts.
func writeSize(w io.Writer, kind string) error {
	if holdsStreams(kind) {
		runtime.GC() // the second collection, in FreeOSMemory, empties the pools
		debug.FreeOSMemory()
	}
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var mapped, resident int
	if _, err := fmt.Sscan(string(statm), &mapped, &resident); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(size{RSS: resident * os.Getpagesize(), Goroutines: runtime.NumGoroutine()})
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
