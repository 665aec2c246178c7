// Package overload floods examples/full, with default options, on loopback, and
// checks its peak memory. It needs Linux and the build tag chaos.
package overload
