package stdio

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/internal/adapter"
	"github.com/mcpsse/mcpsse/backend/stdio/internal/pool"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/internal/wrapping"
)

// New returns a backend that serves the program that command describes.
//
// The func is called for each child, concurrently, and returns a new command that has not
// been started. Its Stdin, Stdout and Stderr are replaced. The caller is nil if anonymous,
// and for the two children that New starts and kills to learn which revisions the program
// speaks. If it speaks none, the error has the end of its stderr. The context bounds only New.
//
// The children are stopped when the handler or the stack that serves the backend shuts down.
func New(ctx context.Context, command func(*backend.Caller) *exec.Cmd, options Options) (backend.Handler, error) {
	if command == nil {
		return nil, errors.New("stdio: the command func is nil")
	}
	if err := options.resolve(); err != nil {
		return nil, fmt.Errorf("stdio: %w", err)
	}
	revisions, err := probe(ctx, command, options)
	if err != nil {
		return nil, fmt.Errorf("stdio: %w", err)
	}
	limits := pool.Limits{Children: options.MaxChildren, CallerChildren: options.MaxCallerChildren, Idle: options.IdleTimeout}
	l := &launcher{pool: pool.New(command, limits), options: options}
	return &handler{revisions: revisions, launcher: l, shared: newSharedChildren(l)}, nil
}

// handler passes each message to the child of its session, or to that of its caller if it has none.
type handler struct {
	revisions []string
	launcher  *launcher
	sessions  adapter.Sessions[session]
	shared    *sharedChildren
}

var (
	_ backend.SessionKeeper  = (*handler)(nil)
	_ backend.RevisionLister = (*handler)(nil)
	_ backend.ParamDeclarer  = (*handler)(nil)
	_ backend.Pinner         = (*handler)(nil)
	_ backend.Shutdowner     = (*handler)(nil)
)

func (h *handler) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	ctx, req, err := wrapping.Apply(ctx, req) // a wrapper may stand between the transport and the adapter
	if err != nil {
		return nil, err
	}
	if req.Method == protocol.MethodCancelled {
		return nil, nil // It names the client's id. The child is told when the call's context ends.
	}
	if req.Session == nil {
		return h.shared.handle(ctx, req)
	}
	s, err := h.sessions.Find(ctx, req.Session)
	if err != nil {
		return nil, err
	}
	return s.handle(ctx, req)
}

func (h *handler) Attach(_ *http.Request, s backend.Session) error {
	h.sessions.Add(s, newSession(s, h.launcher))
	return nil
}

// Sync has nothing to do, since no other replica changes a pinned session.
func (*handler) Sync(backend.Session) {}

func (h *handler) Detach(s backend.Session) {
	if state := h.sessions.Remove(s); state != nil {
		state.close()
	}
}

func (*handler) PinsSessions() bool { return true }

func (h *handler) Revisions() []string { return slices.Clone(h.revisions) }

// ParamHeaders declares nothing if the child cannot be started, in which case it takes no call either.
func (h *handler) ParamHeaders(r *http.Request, tool string) map[string][]string {
	c, err := h.shared.use(r.Context())
	if err != nil {
		return nil
	}
	defer c.Release()
	return c.params.headers(r.Context(), c.Child, tool, h.launcher.options.StartTimeout)
}

func (h *handler) ShutdownBackend(ctx context.Context) error { return h.launcher.pool.Shutdown(ctx) }
