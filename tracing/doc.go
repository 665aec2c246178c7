// Package tracing reports MCP traffic to OpenTelemetry, by its conventions for
// HTTP and for MCP.
//
// [New] goes before any handler and describes each HTTP request.
// [NewInstruments] goes around this module's core, where it also sees each
// message, session and stream.
//
// Session ids are secrets, so spans carry a digest in their place. No client
// can make a metric label take unbounded values, or an attribute unbounded room.
//
// # Spans
//
// An HTTP span is named by the method and Request.Pattern. A message's span is the child of the
// traceparent in its _meta, with a link to the HTTP span, or else of the HTTP span. A refused
// message has no span of its own. A detached call's, such as "detached tools/call count", is the
// child of its first request's. A request to the client is the child of its call's, and carries the
// trace context in _meta, without baggage. Other messages to the client get no span, nor do the
// requests of a detached call.
//
// The attributes are mcp.method.name, jsonrpc.request.id (not on a request to the client),
// gen_ai.tool.name, gen_ai.prompt.name, mcp.resource.uri, gen_ai.operation.name,
// mcp.protocol.version, mcp.session.id, network.*, client.* and rpc.status_code. If the call goes
// on, mcpsse.result.type is task or input_required. Names and ids are cut at 128 bytes, and other
// text at 1,024. With [New] alone, the HTTP span gets the message's method, target and id, or
// mcpsse.batch.size, and a link to the traceparent in _meta.
//
// An HTTP span has mcp.protocol.version and mcp.session.id too, if its headers or URL name them.
//
// The error.type is tool_error, cancelled (except for subscriptions/listen) or the JSON-RPC code.
// The caller's faults have none: -32700, -32600, -32601, -32602 and -32002. A request to the client
// can have any code, or cancelled, timeout, closed, unsupported or _OTHER.
//
// A session id's digest is the first 12 hex digits of its SHA-256. It replaces the id in paths,
// queries, names and error texts too, before samplers and span processors run. Metrics have
// neither.
//
// # Labels
//
//   - HTTP metrics have those of otelhttp, with http.route also under gorilla/mux.
//   - The durations of operations and detached calls have the span's attributes, without the ids,
//     the resource URI and client.*.
//   - That of sessions has mcp.protocol.version, network.protocol.name and
//     mcpsse.session.end_reason, which is a [backend.EndReason].
//   - Streams and events have mcp.protocol.version and mcpsse.stream.kind, which is listening or
//     call.
//   - Refusals have mcpsse.refusal.layer (a plugin's name, or core), mcpsse.refusal.reason and
//     http.response.status_code.
//
// A tool, prompt or non-standard method gets its own label once the backend has served it: up to
// 512 of each kind that succeeded, and 64 that failed at first. Non-standard error codes get 64,
// and reasons for a refusal 512. The rest, and unknown revisions, are _OTHER.
package tracing
