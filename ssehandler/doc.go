// Package ssehandler is the core of the transport: one [http.Handler] that
// serves HTTP+SSE (2024-11-05), Streamable HTTP (2025-03-26 to 2025-11-25) and
// stateless (2026-07-28) clients, with streams that resume on any replica.
//
// It checks no Origin and answers DELETE with 405. Package middleware puts it
// behind the middlewares that do, and is what most programs should use.
//
// # Requests
//
// A request with a revision in _meta stays in the session that it names, if that revision has
// sessions. So does an HTTP+SSE client's server/discover: it gets -32601, and the client falls back
// to initialize. A Streamable session has batches only under 2025-03-26, and their responses go out
// together. Under 2026-07-28 a result gets the default resultType "complete" and, for a list or a
// read, ttlMs 0 and cacheScope "private".
//
// A GET with a session replaces the older connection to its listening stream, on any replica. A GET
// with Last-Event-ID needs no other header. Other methods than GET and POST get 405 with Allow.
//
// A refusal has the request's id if that could be read. The 404 for an unknown session has none,
// because go-sdk's client would take it for the failure of one call.
//
// # JSON or a stream
//
// A call in a session becomes a stream with its first message, or after 250 ms. Initialize and
// stateless calls, whose status depends on the outcome, wait up to 8 s, or KeepAlive if that is
// less. A client that accepts only one form gets that one; with JSON, what the call sends goes to
// the listening stream, if there is a session. If the response writer cannot flush, each call is
// answered when it ends, requests to the client fail, a GET gets 405, and the log says why.
//
// # The wire
//
//   - A stream begins with an event or the comment ": open", and its keep-alive is the empty
//     comment. The stream of initialize has no ids.
//   - JSON is on one line, with U+0085, U+2028 and U+2029 escaped. Plain text has a data field for
//     each line, and SSE turns its CR into LF.
//   - Under 2025-11-25 each connection gets a priming event, with a fresh id and empty data, after
//     what is replayed. A finished stream gets none, since nothing may follow its response.
//   - A resumed call's connection that would end without an id repeats the last one. Before
//     2025-11-25 that takes a notifications/cancelled for the request "none".
//   - Only the end of a connection has a retry field, because the Java client fails at it. For
//     HTTP+SSE it is in the event "close", with the data {"status":"closed"}.
//   - When the server ends a subscriptions/listen, it sends notifications/cancelled and then the
//     response.
//
// # Resuming
//
//   - The last event id of a finished call gets 204, since an empty 200 would make TypeScript
//     clients reconnect for ever.
//   - An id that is malformed, ahead of its stream or of another session gets 400, and disturbs
//     nothing. A finished stream that has lost all its events to a limit gets a 400 that names the
//     option.
//   - After a rollback of the store, the report is ": lost 1 events or more, possibly".
//   - A connection that is behind when its session ends gets the report too. Since an EventSource
//     hides comments, a session that has not initialized also gets the event "lost", with the data
//     {"count":N}.
//   - Where another request would get 503, a GET gets 200, a retry hint and a close, because
//     go-sdk's client would give up. While the store is down, it first waits up to a minute with
//     keep-alives.
package ssehandler
