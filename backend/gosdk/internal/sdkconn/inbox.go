package sdkconn

import (
	"context"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpsse/mcpsse/backend"
)

// inbox carries messages to the SDK, which reads them through [Conn.Read].
type inbox struct {
	incoming chan sdkrpc.Message
	closed   chan struct{} // is closed when the connection is
}

func (in inbox) deliver(ctx context.Context, message sdkrpc.Message) error {
	select {
	case in.incoming <- message: // There is nearly always room, and a select with one case is far cheaper.
		return nil
	default:
	}
	select {
	case in.incoming <- message:
		return nil
	case <-in.closed:
		return backend.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}
