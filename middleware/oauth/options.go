package oauth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware/internal/bearer"
	"github.com/mcpsse/mcpsse/middleware/internal/convention"
)

// Options configure [New]. Issuer and Resource are required.
type Options struct {
	// Issuer identifies the authorization server, exactly as its metadata and the
	// "iss" of its tokens do. It is an https URL, or an http one on loopback.
	Issuer string
	// Resource is the public URL of the MCP endpoint. A token must have it in "aud".
	Resource string
	// Audience is another value of "aud" to accept, for an issuer that names this
	// server by an id of its own. It must stand for this server alone.
	Audience string
	// ScopesSupported are the scopes that a client asks for at first. They are listed in
	// the metadata and in each 401. They are not enforced: package access does that.
	ScopesSupported []string

	// Verify serves opaque tokens, and replaces discovery and all checks of a JWT. It must
	// check the audience, and return a caller with an ID, who is cached until Expiry if that is set.
	// An error that wraps [ErrInvalidToken] gives 401, and any other 503.
	Verify func(ctx context.Context, token string) (*backend.Caller, error)

	// MaxCacheBytes bounds the estimated memory of verified tokens. The default is 32 MiB.
	MaxCacheBytes int
	// HTTPClient fetches the issuer's metadata and keys. The default is [http.DefaultClient].
	HTTPClient *http.Client
	// Logger gets failures of the issuer as warnings, and refusals at debug level.
	// The default is [slog.Default].
	Logger *slog.Logger
}

// check returns the parsed Issuer and Resource.
func (o *Options) check() (issuer, resource *url.URL, err error) {
	issuer, issuerErr := parseIdentifier("Issuer", o.Issuer)
	resource, resourceErr := parseIdentifier("Resource", o.Resource)
	errs := []error{issuerErr, resourceErr, convention.Positive("MaxCacheBytes", &o.MaxCacheBytes, 32<<20)}
	if issuerErr == nil && issuer.Scheme != "https" && !isLoopback(issuer) {
		errs = append(errs, errors.New("option Issuer must use https, unless it is on loopback"))
	}
	for _, scope := range o.ScopesSupported {
		if !bearer.ValidScope(scope) {
			errs = append(errs, fmt.Errorf("option ScopesSupported has %q: a scope is one ASCII word without quotes", scope))
		}
	}
	if o.Verify != nil && o.Audience != "" {
		errs = append(errs, errors.New("option Audience is not used with Verify, which must check the audience itself"))
	}
	return issuer, resource, errors.Join(errs...)
}

func parseIdentifier(field, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?# ") {
		return nil, fmt.Errorf("option %s must be a URL such as https://example.com/path, with no user, query or fragment", field)
	}
	return u, nil
}

func isLoopback(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname()) // the zero address is not loopback
	return address.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}
