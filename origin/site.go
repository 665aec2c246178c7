package origin

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"
)

// site is an origin or the value of a Host header, in a form that compares with ==.
type site struct {
	scheme string     // lower case; empty for a Host
	name   string     // lower case; empty for an IP address
	ip     netip.Addr // zero for a name
	port   uint16     // zero where none is given or implied
}

var defaultPorts = map[string]uint16{"http": 80, "https": 443}

// parseOrigin reads scheme://host[:port]. It is stricter than net/url, which
// would also take a user name, a path or an escape, and it does not allocate.
func parseOrigin(text string) (site, bool) {
	scheme, rest, _ := strings.Cut(text, "://")
	host, ok := parseHost(rest)
	if !ok || !consistsOf(scheme, "+-.") {
		return site{}, false
	}
	return host.withScheme(strings.ToLower(scheme)), true
}

// parseHost reads host[:port].
func parseHost(text string) (site, bool) {
	var s site
	if colon := strings.LastIndexByte(text, ':'); colon > strings.LastIndexByte(text, ']') {
		port, err := strconv.ParseUint(text[colon+1:], 10, 16)
		if err != nil || port == 0 {
			return site{}, false
		}
		text, s.port = text[:colon], uint16(port)
	}
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		s.ip, _ = netip.ParseAddr(text[1 : len(text)-1])
		return s, s.ip.Is6() && s.ip.Zone() == ""
	}
	if !consistsOf(text, "-._") {
		return site{}, false
	}
	if strings.Trim(text, "0123456789.") == "" { // a failed ParseAddr allocates
		s.ip, _ = netip.ParseAddr(text)
	}
	if !s.ip.IsValid() {
		s.name = strings.ToLower(text)
	}
	return s, true
}

// consistsOf reports whether text is one or more ASCII letters, digits and marks.
func consistsOf(text, marks string) bool {
	for i := range len(text) {
		switch c := text[i]; {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', 'A' <= c && c <= 'Z':
		case strings.IndexByte(marks, c) < 0:
			return false
		}
	}
	return text != ""
}

func (s site) withScheme(scheme string) site {
	s.scheme, s.port = scheme, cmp.Or(s.port, defaultPorts[scheme])
	return s
}

func (s site) isWeb() bool { return defaultPorts[s.scheme] != 0 }

// isLoopback leaves out the subdomains of localhost: some resolvers ask DNS about them.
func (s site) isLoopback() bool { return s.name == "localhost" || s.ip.IsLoopback() }
