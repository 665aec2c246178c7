// Package session owns sessions: the stored [Record], the [Registry] of those
// that this replica serves, the cancellation of their calls, and attaching them
// to the backend. It knows nothing of HTTP responses, or of what is in a stream.
//
// The store alone says which sessions exist, so every request asks it first. A
// [Session] is this replica's part in one of them. Releasing it frees that part
// and leaves the stored session as it is; ending it removes it everywhere.
package session
