package origin_test

import (
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/origin"
)

// Whatever passes must be, to net/url too, nothing but a place that was allowed.
func FuzzOrigin(f *testing.F) {
	for _, seed := range []string{
		"http://localhost:3000", "http://[::1]:1", "http://127.0.0.1", "https://a.example.com", "HTTPS://A.EXAMPLE.COM:443", "null",
		"https://evil.test\\.example.com", "http://localhost@evil.test", "localhost:80", "[::ffff:127.0.0.1]", "https://*.example.com", "*.example.com",
	} {
		f.Add(seed)
	}
	byDefault, listed := wrap(f, origin.Options{}, accept), wrap(f, origins("https://*.example.com"), accept)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = origin.New(origin.Options{AllowedOrigins: []string{text}, AllowedHosts: []string{text}})

		local := &net.TCPAddr{IP: net.IPv6loopback}
		if status(byDefault, arrivingOn(local, text)) == http.StatusOK {
			require.True(t, isLoopback(bareURL(t, "http://"+text)))
		}
		if text == "" {
			return
		}
		r := arrivingOn(local, "localhost")
		r.Header.Set("Origin", text)
		if status(byDefault, r) == http.StatusOK {
			u := bareURL(t, text)
			require.Contains(t, []string{"http", "https"}, u.Scheme)
			require.True(t, isLoopback(u))
		}
		if status(listed, r) == http.StatusOK {
			u := bareURL(t, text)
			require.Equal(t, "https", u.Scheme)
			require.Contains(t, []string{"", "443"}, strings.TrimLeft(u.Port(), "0"))
			require.True(t, strings.HasSuffix(strings.ToLower(u.Hostname()), ".example.com"))
		}
	})
}

func bareURL(t *testing.T, text string) *url.URL {
	u, err := url.Parse(text)
	require.NoError(t, err)
	require.Equal(t, &url.URL{Scheme: u.Scheme, Host: u.Host}, u)
	return u
}

func isLoopback(u *url.URL) bool {
	return strings.ToLower(u.Hostname()) == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}
