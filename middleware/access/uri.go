package access

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

var (
	escapes       = regexp.MustCompile(`(%[0-9A-Fa-f]{2})+`)
	separators    = strings.NewReplacer(`\`, "/", "\t", "", "\n", "", "\r", "")
	slashes       = regexp.MustCompile(`/+`)
	queryVariable = regexp.MustCompile(`\{[?&#][^}]*\}`)
	variable      = regexp.MustCompile(`\\\{[^}]*\\\}`) // as regexp.QuoteMeta leaves it
	defaultPorts  = map[string]string{"http": ":80", "https": ":443"}
)

// decode removes two layers of percent-encoding, since an SDK and then a handler may each remove one.
// It does not use url.Parse, which rejects templates and much else that a backend accepts.
func decode(uri string) string {
	for range 2 {
		uri = escapes.ReplaceAllStringFunc(uri, func(run string) string {
			text, _ := url.PathUnescape(run) // the pattern admits only valid escapes
			return text
		})
	}
	return strings.ToValidUTF8(strings.TrimSpace(separators.Replace(uri)), "\uFFFD")
}

// split returns the parts of a decoded URI. The origin is the scheme and the host, with their punctuation.
func split(uri string) (origin, rest string) {
	scheme, rest, ok := strings.Cut(uri, ":")
	if !ok {
		return "", uri
	}
	scheme = strings.ToLower(scheme)
	if scheme == "file" && !strings.HasPrefix(rest, "//") {
		rest = "///" + rest
	}
	if rest, ok = strings.CutPrefix(rest, "//"); !ok {
		return scheme + ":", rest
	}
	end := strings.IndexAny(rest+"/", "/?#")
	host := strings.ToLower(rest[strings.LastIndex(rest[:end], "@")+1 : end])
	host = strings.TrimRight(strings.TrimSuffix(host, defaultPorts[scheme]), ".:")
	if scheme == "file" && host == "localhost" {
		host = ""
	}
	return scheme + "://" + host, rest[end:]
}

// normalURI returns a URI without escapes, dot segments, user, default port, query and fragment.
func normalURI(uri string) string {
	uri = queryVariable.ReplaceAllString(uri, "")
	origin, rest := split(decode(uri[:strings.IndexAny(uri+"?", "?#")]))
	if rest == "" {
		return origin
	}
	return origin + path.Clean(rest)
}

// uriReadings returns what a backend may take a URI to mean, each with single slashes.
func uriReadings(uri string) []string {
	decoded := decode(uri)
	origin, rest := split(decoded)
	scheme, all, _ := strings.Cut(decoded, ":")
	readings := []string{
		normalURI(uri),
		decoded,
		origin + rest,                      // a template matches before dot segments are removed
		origin + path.Clean(rest),          // a handler may take the query for a part of the path
		scheme + ":" + path.Clean("/"+all), // or the host
	}
	for i, reading := range readings {
		readings[i] = slashes.ReplaceAllString(reading, "/")
	}
	return readings
}

// uriPattern matches the readings of the URIs that a rule covers. It ignores case, as some file systems do.
func uriPattern(rule string) *regexp.Regexp {
	origin, rest := split(decode(queryVariable.ReplaceAllString(rule, "")))
	if rest != "" {
		rest = path.Clean(rest)
	}
	text := strings.TrimSuffix(slashes.ReplaceAllString(origin+rest, "/"), "/")
	end := `([/?#]|\{[/?#]|$)`
	if strings.HasSuffix(text, ":") {
		end = "" // the rule is a whole scheme
	}
	return regexp.MustCompile(`(?is)^` + variable.ReplaceAllString(regexp.QuoteMeta(text), ".+") + end)
}
