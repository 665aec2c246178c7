// Package interop tests this module's programs against outside software: the
// official conformance suite, the TypeScript clients, chromium and nginx. It has
// only tests, which need Node 22 and those programs on PATH:
//
//	go test -tags interop ./test/interop
package interop
