package backendtest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/backendtest"
	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/internal/testkit/contractserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// wrapper passes all on to a backend that keeps the contract.
type wrapper struct{ backend.Handler }

func newWrapper() wrapper { return wrapper{gosdk.New(contractserver.New())} }

func (w wrapper) Unwrap() backend.Handler { return w.Handler }

type pinned struct{ wrapper }

func (pinned) PinsSessions() bool { return true }

func TestABackendWithPinnedSessionsPasses(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.Handler { return pinned{newWrapper()} })
}

type older struct{ wrapper }

func (older) Revisions() []string { return []string{"2025-11-25"} }

func TestABackendWithoutTheNewestRevisionPasses(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.Handler { return older{newWrapper()} })
}

// faulty replaces one text by another in all that passes through it, except results.
type faulty struct {
	wrapper
	old, replacement string
}

func (f faulty) replace(data []byte) []byte {
	return bytes.ReplaceAll(data, []byte(f.old), []byte(f.replacement))
}

func (f faulty) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	changed := *req
	changed.Client, changed.Params = faultyClient{req.Client, f}, f.replace(req.Params)
	result, err := f.Handler.Handle(ctx, &changed)
	if err != nil && bytes.Contains([]byte(err.Error()), []byte(f.old)) {
		err = errors.New(f.replacement)
	}
	return result, err
}

type faultyClient struct {
	backend.Client
	fault faulty
}

func (c faultyClient) Notify(ctx context.Context, method string, params json.RawMessage) error {
	return c.Client.Notify(ctx, method, c.fault.replace(params))
}

func (c faultyClient) Call(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	result, err := c.Client.Call(ctx, method, params)
	return c.fault.replace(result), err
}

// Each fault runs in a process of its own, since a failing subtest would fail this test.
func TestTheSuiteFailsAFaultyBackend(t *testing.T) {
	const variable = "BACKENDTEST_FAULT"
	faults := map[string][2]string{
		"Progress":            {`"progress":50`, `"progress":49`},
		"Errors":              {`unknown tool`, `an error that has lost its code`},
		"Cancellation":        {`"text":"spared"`, `"text":"cancelled"`},
		"OneIDTwice":          {`"second"`, `"first"`},
		"RequestsToTheClient": {`"small"`, `"large"`},
		"LogLevels":           {`"emergency"`, `"debug"`},
		"Subscriptions":       {`test://b`, `test://a`},
		"Listen":              {`subscriptionId`, `other`},
		"ChangeOfReplica":     {`"debug"`, `"error"`},
		"GracefulShutdown":    {`"decline"`, `"cancel"`},
	}
	if fault, ok := faults[os.Getenv(variable)]; ok {
		backendtest.Run(t, func(*testing.T) backend.Handler { return faulty{newWrapper(), fault[0], fault[1]} })
		return
	}
	for duty := range faults {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$/^"+duty+"$")
		cmd.Env = append(os.Environ(), variable+"="+duty)
		out, err := cmd.CombinedOutput()
		assert.Error(t, err, duty)
		assert.Contains(t, string(out), "--- FAIL: "+t.Name()+"/"+duty+"/")
	}
}
