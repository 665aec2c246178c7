//go:build !linux

package main

import "log"

func main() { log.Fatal("bench reads a process's CPU time and resident memory as Linux reports them") }
