// Package hosttest checks what MCP clients of any language do when examples/full
// runs on a host that keeps no sessions, or that replaces its process.
package hosttest

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/clienttest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

const statelessRevision = "2026-07-28"

// Start runs examples/full with those arguments.
type Start func(t *testing.T, args ...string) *mcptest.Process

// forEachStreamable checks all profiles at once, since the checks mostly wait. It leaves out HTTP+SSE.
func forEachStreamable(t *testing.T, profiles []clienttest.Profile, check func(*testing.T, clienttest.Profile)) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, profile := range profiles {
		if !strings.Contains(profile.Name, "HTTP+SSE") {
			running.Go(func() { t.Run(profile.Name, func(t *testing.T) { check(t, profile) }) })
		}
	}
}

// user is a connected client, and what it has heard. It declines every question.
type user struct {
	clienttest.Client
	ctx     context.Context
	steps   chan int
	changes chan struct{}
}

func connect(t *testing.T, profile clienttest.Profile, url string) *user {
	ctx, cancel := context.WithTimeout(t.Context(), 2*mcptest.Patience)
	t.Cleanup(cancel)
	u := &user{ctx: ctx, steps: make(chan int, 100), changes: make(chan struct{}, 1)}
	u.Client = profile.Connect(t, url, u)
	require.Equal(t, profile.Revision, u.Revision())
	return u
}

func (u *user) Progress(step int) { u.steps <- step }

func (u *user) ToolsChanged() {
	select {
	case u.changes <- struct{}{}:
	default:
	}
}

func (*user) Elicit() (string, error) { return "decline", nil }

func (u *user) requireResult(t *testing.T, tool string, args clienttest.Arguments, want string) {
	t.Helper()
	text, err := u.Call(u.ctx, tool, args)
	require.NoError(t, err)
	require.Equal(t, want, text)
}
