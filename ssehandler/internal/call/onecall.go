package call

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/protocol"
)

// oneCallSession is the session of one message. Nothing of it is stored, and it reaches the client as that message does.
type oneCallSession struct {
	backend.Client
	state backend.State
}

// sessionlessState is that of a session which has initialized already, unless req is to do that.
func sessionlessState(req *backend.Request) *backend.State {
	if req.Method == protocol.MethodInitialize {
		return &backend.State{Version: 1}
	}
	params := fmt.Appendf(nil, `{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"","version":""}}`, req.Revision)
	return &backend.State{Version: 1, Revision: req.Revision, InitializeParams: params, Initialized: true, LogLevel: "info"}
}

func (*oneCallSession) ID() string { return "" }

func (s *oneCallSession) State() backend.State { return s.state }

// NotifyOnce drops the notification: it is about a change, which is no part of this call.
func (*oneCallSession) NotifyOnce(context.Context, string, json.RawMessage) error { return nil }

// Terminate has nothing to end that would not end with the call.
func (*oneCallSession) Terminate(context.Context) error { return nil }
