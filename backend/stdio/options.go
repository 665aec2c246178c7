package stdio

import (
	"errors"
	"log/slog"
	"time"

	"github.com/mcpsse/mcpsse/internal/option"
)

// Options bound the children. The zero value of each field stands for its default.
type Options struct {
	// MaxChildren bounds the children on this replica, those that are stopping included. At the bound, an
	// idle child that serves no session makes room; with none, the client gets 503. The default is 64.
	MaxChildren int
	// MaxCallerChildren bounds the children of one caller, and spares anonymous ones. At the bound, the caller's child
	// that has been idle longest makes room, which ends its session; with none, the client gets 503. The default is 16.
	MaxCallerChildren int
	// IdleTimeout stops a child that has had no call for so long, which ends its session. The default is 30 minutes.
	// An open stream does not keep it.
	IdleTimeout time.Duration
	// StartTimeout is how long a new child has to answer its first request. The default is 20 seconds.
	StartTimeout time.Duration
	// MaxLineBytes bounds one line on a child's stdout. A child that writes a longer one is stopped. The default is 32 MiB.
	MaxLineBytes int
	// Logger gets the children's stderr, and whatever on their stdout is no JSON-RPC. The default is [slog.Default].
	// It gets up to 100 lines a second at level Info, after a burst of 1,000. When a child fails, a
	// warning has the last 2 KiB.
	Logger *slog.Logger
}

func (o *Options) resolve() error {
	o.Logger = option.Logger(o.Logger)
	return errors.Join(
		option.Positive("MaxChildren", &o.MaxChildren, 64),
		option.Positive("MaxCallerChildren", &o.MaxCallerChildren, 16),
		option.Positive("IdleTimeout", &o.IdleTimeout, 30*time.Minute),
		option.Positive("StartTimeout", &o.StartTimeout, 20*time.Second),
		option.Positive("MaxLineBytes", &o.MaxLineBytes, 32<<20),
	)
}
