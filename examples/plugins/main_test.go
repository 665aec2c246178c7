package main

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/internal/testkit/issuertest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachPluginHasItsSay(t *testing.T) {
	issuer := issuertest.Start(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var trail bytes.Buffer
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- serve(ctx, listener, issuer.URL, slog.New(slog.NewTextHandler(&trail, nil))) }()

	resource := "http://" + listener.Addr().String() + "/mcp"
	call := func(token, tool string) int {
		r := mcptest.NewClient(t, resource).With("Authorization", "Bearer "+token).Stateless("1", "tools/call", `{"name":"`+tool+`"}`)
		r.Text()
		return r.StatusCode
	}
	staff := func(scopes ...string) string {
		claims := issuer.Claims(resource, "ann", scopes...)
		claims["staff"] = true
		return issuer.Key().Sign(t, claims, nil)
	}
	assert.Equal(t, http.StatusUnauthorized, call("forged", "read"))
	assert.Equal(t, http.StatusForbidden, call(issuer.Token(resource, "guest"), "read"))
	assert.Equal(t, http.StatusOK, call(staff(), "read"))
	assert.Equal(t, http.StatusForbidden, call(staff(), "erase"))
	assert.Equal(t, http.StatusOK, call(staff("crm:write"), "erase"))

	stop()
	require.NoError(t, <-served)
	assert.Equal(t, 5, strings.Count(trail.String(), "\n"), trail.String())
	assert.Contains(t, trail.String(), "not_staff")
}
