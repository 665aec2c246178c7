package tracing

import (
	"net"
	"net/http"
	"net/netip"

	"go.opentelemetry.io/otel/attribute"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// Keys of OpenTelemetry's conventions. They are spelled out because MCP's are
// in development, and come and go between versions of the semconv package.
const (
	keyMethod          attribute.Key = "mcp.method.name"
	keyRevision        attribute.Key = "mcp.protocol.version"
	keySession         attribute.Key = "mcp.session.id"
	keyResource        attribute.Key = "mcp.resource.uri"
	keyTool            attribute.Key = "gen_ai.tool.name"
	keyPrompt          attribute.Key = "gen_ai.prompt.name"
	keyOperation       attribute.Key = "gen_ai.operation.name"
	keyRequestID       attribute.Key = "jsonrpc.request.id"
	keyStatusCode      attribute.Key = "rpc.status_code"
	keyErrorType       attribute.Key = "error.type"
	keyTransport       attribute.Key = "network.transport"
	keyProtocol        attribute.Key = "network.protocol.name"
	keyProtocolVersion attribute.Key = "network.protocol.version"
	keyClientAddress   attribute.Key = "client.address"
	keyClientPort      attribute.Key = "client.port"
	keyQuery           attribute.Key = "url.query"
	keyRoute           attribute.Key = "http.route"
	keyHTTPStatus      attribute.Key = "http.response.status_code"
)

// Keys for which there is no convention.
const (
	keyBatchSize  attribute.Key = "mcpsse.batch.size"
	keyStreamKind attribute.Key = "mcpsse.stream.kind"
	keyEndReason  attribute.Key = "mcpsse.session.end_reason"
	keyResultType attribute.Key = "mcpsse.result.type"
	keyStack      attribute.Key = "mcpsse.stack"
	keyLayer      attribute.Key = "mcpsse.refusal.layer"
	keyReason     attribute.Key = "mcpsse.refusal.reason"
)

// subject is what a message is about, in text that has been through the redactor.
type subject struct {
	method string
	key    attribute.Key // says what kind of thing target is
	target string        // a tool, a prompt, a resource or ""
}

func (r redactor) subject(method, name string) subject {
	s := subject{method: r.name(method)}
	switch {
	case method == protocol.MethodCallTool:
		s.key, s.target = keyTool, r.name(name)
	case method == protocol.MethodGetPrompt:
		s.key, s.target = keyPrompt, r.name(name)
	case jsonrpc.NameKey(method) == "uri":
		s.key, s.target = keyResource, r.text(name)
	}
	return s
}

// named reports whether the target is one of few. Resources are countless.
func (s subject) named() bool { return s.target != "" && s.key != keyResource }

func (s subject) spanName() string {
	if s.named() {
		return s.method + " " + s.target
	}
	return s.method
}

func (s subject) appendTo(attrs []attribute.KeyValue) []attribute.KeyValue {
	attrs = append(attrs, keyMethod.String(s.method))
	if s.key == keyTool {
		attrs = append(attrs, keyOperation.String("execute_tool"))
	}
	return appendText(attrs, s.key, s.target)
}

// appendText leaves out an attribute that has no value.
func appendText(attrs []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, key.String(value))
}

func (r redactor) requestID(raw []byte) string {
	if text, ok := jsonrpc.String(raw); ok {
		return r.name(text)
	}
	return r.name(string(raw))
}

// appendNetwork adds how r came, in values few enough for a metric.
func appendNetwork(attrs []attribute.KeyValue, r *http.Request) []attribute.KeyValue {
	if r == nil {
		return attrs
	}
	transport, version := "tcp", "1.1"
	switch {
	case r.ProtoMajor == 3:
		transport, version = "quic", "3"
	case r.ProtoMajor == 2:
		version = "2"
	case r.ProtoMinor == 0:
		version = "1.0"
	}
	if _, ok := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); ok {
		transport = "unix"
	}
	return append(attrs, keyTransport.String(transport), keyProtocol.String("http"), keyProtocolVersion.String(version))
}

func appendClient(attrs []attribute.KeyValue, r *http.Request) []attribute.KeyValue {
	if r == nil {
		return attrs
	}
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		return append(attrs, keyClientAddress.String(peer.Addr().WithZone("").String()), keyClientPort.Int(int(peer.Port())))
	}
	// Middlewares that trust a proxy's headers leave an address without a port.
	if peer, err := netip.ParseAddr(r.RemoteAddr); err == nil {
		return append(attrs, keyClientAddress.String(peer.WithZone("").String()))
	}
	return attrs
}
