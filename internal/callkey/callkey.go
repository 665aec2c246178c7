// Package callkey has the context key by which package backend finds the core.
package callkey

// Key leads to the running call in whose course a context was made.
type Key struct{}
