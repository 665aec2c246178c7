package e2e

import (
	"context"
	"log/slog"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/clienttest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func mcpGoProfiles() []clienttest.Profile {
	quiet := slog.New(slog.DiscardHandler)
	sse := func(url string) (transport.Interface, error) {
		return transport.NewSSE(url+"/sse", transport.WithSSELogger(quiet))
	}
	//nolint:staticcheck // deprecated, but a session has no other way to listen
	listening := func(url string) (transport.Interface, error) {
		return transport.NewStreamableHTTP(url, transport.WithHTTPLogger(quiet),
			transport.WithContinuousListening(),
			transport.WithContinuousListeningBackoff(clienttest.Retry, clienttest.Retry))
	}
	// Continuous listening would keep the client from 2026-07-28.
	plain := func(url string) (transport.Interface, error) {
		return transport.NewStreamableHTTP(url, transport.WithHTTPLogger(quiet))
	}
	profile := func(name string, dial func(string) (transport.Interface, error), asked, revision string) clienttest.Profile {
		// It resumes a stream that has ended in good order, but not one that has broken.
		return clienttest.Profile{Name: "mcp-go " + name, Revision: revision, WhenCut: clienttest.Fails,
			Connect: func(t *testing.T, url string, user clienttest.User) clienttest.Client {
				wire, err := dial(url)
				require.NoError(t, err)
				return connectMCPGo(t, wire, asked, user)
			}}
	}
	getFirst := profile("HTTP+SSE", sse, "", "2025-11-25")
	getFirst.WhenCut, getFirst.NoElicitation = clienttest.HangsForGood, true // this transport drops the server's requests
	return []clienttest.Profile{
		getFirst,
		profile("2025-03-26", listening, "2025-03-26", "2025-03-26"),
		profile("2025-06-18", listening, "2025-06-18", "2025-06-18"),
		profile("2025-11-25", listening, "", "2025-11-25"),
		profile("by default", plain, "", "2026-07-28"),
	}
}

type mcpGoClient struct {
	client   *client.Client
	revision string
}

type mcpGoElicitor struct{ user clienttest.User }

func (e mcpGoElicitor) Elicit(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	action, err := e.user.Elicit()
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{Action: mcp.ElicitationResponseAction(action)}}, err
}

func connectMCPGo(t *testing.T, wire transport.Interface, revision string, user clienttest.User) mcpGoClient {
	c := client.NewClient(wire, client.WithProtocolVersion(revision), client.WithElicitationHandler(mcpGoElicitor{user}),
		client.WithDiscoverTimeout(-1)) // or a probe that gets no answer would only delay the test
	c.OnNotification(func(notification mcp.JSONRPCNotification) {
		switch notification.Method {
		case "notifications/progress":
			step, _ := notification.Params.AdditionalFields["progress"].(float64)
			user.Progress(int(step))
		case "notifications/tools/list_changed":
			user.ToolsChanged()
		}
	})
	require.NoError(t, c.Start(t.Context()))
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), mcptest.Patience)
	defer cancel()
	result, err := c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "mcp-go", Version: "1"}}})
	require.NoError(t, err)
	if mcp.IsModernProtocol(result.ProtocolVersion) {
		stop, err := c.ListenAsync(t.Context(), mcp.SubscriptionFilter{ToolsListChanged: true}, nil)
		require.NoError(t, err)
		t.Cleanup(stop)
	}
	return mcpGoClient{c, result.ProtocolVersion}
}

func (c mcpGoClient) Revision() string { return c.revision }

func (c mcpGoClient) Tools(ctx context.Context) (names []string, err error) {
	result, err := c.client.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return nil, err
	}
	for _, tool := range result.Tools {
		names = append(names, tool.Name)
	}
	return names, nil
}

func (c mcpGoClient) Call(ctx context.Context, tool string, args clienttest.Arguments) (string, error) {
	result, err := c.client.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: args, Meta: &mcp.Meta{ProgressToken: tool}}})
	if err != nil {
		return "", err
	}
	return mcp.GetTextFromContent(result.Content[0]), nil
}
