package origin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// pattern is one entry of AllowedOrigins or AllowedHosts.
type pattern struct {
	site
	subdomains bool // name starts with a dot, and stands for every name that ends so
}

type patterns []pattern

// parsePatterns reads the entries of an option, leaving out "*".
func parsePatterns(option string, entries []string, parse func(string) (pattern, error)) (patterns, error) {
	var all patterns
	for _, entry := range entries {
		if entry == "*" {
			continue
		}
		p, err := parse(entry)
		if err != nil {
			return nil, fmt.Errorf("option %s has %q: %w", option, entry, err)
		}
		all = append(all, p)
	}
	return all, nil
}

func parseOriginPattern(entry string) (pattern, error) {
	if entry == "null" {
		return pattern{}, errors.New("any page can take that origin in a sandboxed frame; only AllowOriginFunc can admit it alone")
	}
	text := strings.Replace(entry, "://*.", "://.", 1)
	s, ok := parseOrigin(text)
	p := pattern{site: s, subdomains: text != entry}
	if !ok || !p.isSound() {
		return pattern{}, errors.New("write scheme://host or scheme://*.domain in ASCII, with an optional port and no path or final slash")
	}
	return p, nil
}

func parseHostPattern(entry string) (pattern, error) {
	text, subdomains := strings.CutPrefix(entry, "*")
	s, ok := parseHost(text)
	p := pattern{site: s, subdomains: subdomains}
	if !ok || !p.isSound() {
		return pattern{}, errors.New("write host, *.domain or [IPv6] in ASCII, with an optional port and no scheme")
	}
	return p, nil
}

// isSound rules out "*example.com" and "*.", which would cover strangers, and
// ".example.com", which would cover nothing.
func (p pattern) isSound() bool {
	if p.subdomains {
		return strings.HasPrefix(p.name, ".") && strings.Trim(p.name, ".") != ""
	}
	return !strings.HasPrefix(p.name, ".") || p.name == "." // Electron apps are served from app://.
}

func (p pattern) coversName(s site) bool {
	if p.subdomains {
		return len(s.name) > len(p.name) && strings.HasSuffix(s.name, p.name)
	}
	return s.name == p.name && s.ip == p.ip
}

func (ps patterns) coverOrigin(origin site) bool {
	return slices.ContainsFunc(ps, func(p pattern) bool {
		return p.scheme == origin.scheme && p.port == origin.port && p.coversName(origin)
	})
}

// coverHost takes a Host with no port for either default port: behind a proxy
// that ends TLS, the scheme is unknown.
func (ps patterns) coverHost(host site) bool {
	return slices.ContainsFunc(ps, func(p pattern) bool {
		implied := host.port == 0 && (p.port == defaultPorts["http"] || p.port == defaultPorts["https"])
		return (p.port == 0 || p.port == host.port || implied) && p.coversName(host)
	})
}
