package origin

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// policy decides which requests pass.
type policy struct {
	origins, hosts     patterns
	anyOrigin, anyHost bool
	allowOrigin        func(r *http.Request, origin string) bool
	// firstHost is the first Host that passed the check. Most servers never see another, and need not parse it again.
	firstHost atomic.Pointer[string]
}

func newPolicy(options Options) (*policy, error) {
	origins, originErr := parsePatterns("AllowedOrigins", options.AllowedOrigins, parseOriginPattern)
	hosts, hostErr := parsePatterns("AllowedHosts", options.AllowedHosts, parseHostPattern)
	p := &policy{
		origins:     origins,
		hosts:       hosts,
		anyOrigin:   slices.Contains(options.AllowedOrigins, "*"),
		anyHost:     slices.Contains(options.AllowedHosts, "*"),
		allowOrigin: options.AllowOriginFunc,
	}
	if p.anyOrigin && options.AllowCredentials {
		return nil, fmt.Errorf("option AllowCredentials with %q in AllowedOrigins lets every site act as the user: list the origins", "*")
	}
	return p, errors.Join(originErr, hostErr)
}

func (p *policy) check(r *http.Request) *jsonrpc.Refusal {
	if !p.admitsHost(r) {
		return forbid("Host %q is not allowed: add it to AllowedHosts", jsonrpc.Clip(r.Host))
	}
	switch origin, single := protocol.SingleValue(r.Header["Origin"]); {
	case !single:
		return forbid("Origin has two different values: send one that AllowedOrigins lists")
	case origin != "":
		if !p.admitsOrigin(r, origin) {
			return forbid("Origin %q is not allowed: add it to AllowedOrigins", jsonrpc.Clip(origin))
		}
	case slices.ContainsFunc(r.Header["Sec-Fetch-Site"], func(line string) bool { return strings.Contains(line, "cross-site") }):
		// An image or a frame on a foreign page sends no Origin, yet its GET would open a session.
		return forbid("a cross-site request needs an Origin that AllowedOrigins lists")
	}
	return nil
}

func forbid(format string, args ...any) *jsonrpc.Refusal {
	return jsonrpc.Refuse(http.StatusForbidden, jsonrpc.CodeInvalidRequest, format, args...)
}

func (p *policy) admitsHost(r *http.Request) bool {
	first := p.firstHost.Load()
	if first != nil && *first == r.Host {
		return true
	}
	if p.anyHost || len(p.hosts) == 0 && !arrivedOnLoopback(r) {
		return true
	}
	host, ok := parseHost(r.Host)
	admitted := ok && (len(p.hosts) == 0 && host.isLoopback() || p.hosts.coverHost(host))
	if admitted && first == nil {
		p.firstHost.Store(new(strings.Clone(r.Host)))
	}
	return admitted
}

func arrivedOnLoopback(r *http.Request) bool {
	switch local := r.Context().Value(http.LocalAddrContextKey).(type) {
	case *net.TCPAddr:
		return local.IP.IsLoopback()
	case *net.UnixAddr: // no page can reach one, and writing it out would allocate
		return false
	case net.Addr:
		host, ok := parseHost(local.String())
		return ok && host.isLoopback()
	}
	return false
}

func (p *policy) admitsOrigin(r *http.Request, text string) bool {
	if p.anyOrigin {
		return true
	}
	origin, ok := parseOrigin(text)
	switch {
	case ok && (p.origins.coverOrigin(origin) || p.isOwnPage(r, origin)):
		return true
	case p.allowOrigin != nil:
		return p.allowOrigin(r, text)
	}
	return ok && len(p.origins) == 0 && origin.isWeb() && origin.isLoopback()
}

// isOwnPage reports whether origin is the request's Host, and that host is
// listed. Equality alone proves nothing: a rebinding page has it too.
func (p *policy) isOwnPage(r *http.Request, origin site) bool {
	if !origin.isWeb() || r.TLS != nil && origin.scheme != "https" {
		return false
	}
	host, ok := parseHost(r.Host)
	return ok && host.withScheme(origin.scheme) == origin && p.hosts.coverHost(origin)
}
