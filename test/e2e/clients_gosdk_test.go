package e2e

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/clienttest"
	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

func goSDKProfiles() []clienttest.Profile {
	streamable := func(url string) mcp.Transport {
		return &mcp.StreamableClientTransport{Endpoint: url}
	}
	sse := func(url string) mcp.Transport { return &mcp.SSEClientTransport{Endpoint: url + "/sse"} }
	profile := func(name string, transport func(string) mcp.Transport, asked, revision string, fate clienttest.Fate) clienttest.Profile {
		return clienttest.Profile{Name: "go-sdk " + name, Revision: revision, WhenCut: fate,
			Connect: func(t *testing.T, url string, user clienttest.User) clienttest.Client {
				return connectGoSDK(t, transport(url), asked, user)
			}}
	}
	return []clienttest.Profile{
		profile("HTTP+SSE", sse, "", "2025-11-25", clienttest.FailsForGood),
		profile("HTTP+SSE 2024-11-05", sse, "2024-11-05", "2024-11-05", clienttest.FailsForGood),
		profile("2025-03-26", streamable, "2025-03-26", "2025-03-26", clienttest.Resumes),
		profile("2025-06-18", streamable, "2025-06-18", "2025-06-18", clienttest.Resumes),
		profile("2025-11-25", streamable, "2025-11-25", "2025-11-25", clienttest.Resumes),
		profile("by default", streamable, "", "2026-07-28", clienttest.Fails),
	}
}

type goSDKClient struct{ session *mcp.ClientSession }

func connectGoSDK(t *testing.T, transport mcp.Transport, revision string, user clienttest.User) goSDKClient {
	client := mcp.NewClient(&mcp.Implementation{Name: "go-sdk", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			user.Progress(int(req.Params.Progress))
		},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { user.ToolsChanged() },
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			action, err := user.Elicit()
			return &mcp.ElicitResult{Action: action}, err
		},
	})
	ctx, cancel := context.WithTimeout(t.Context(), mcptest.Patience)
	t.Cleanup(cancel)
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	require.NoError(t, err)
	t.Cleanup(func() { _ = session.Close() }) // fails after a cut that the client does not survive
	return goSDKClient{session}
}

func (c goSDKClient) Revision() string { return c.session.InitializeResult().ProtocolVersion }

func (c goSDKClient) Tools(ctx context.Context) (names []string, err error) {
	for tool, err := range c.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	return names, nil
}

func (c goSDKClient) Call(ctx context.Context, tool string, args clienttest.Arguments) (string, error) {
	result, err := c.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args, Meta: mcp.Meta{"progressToken": tool}})
	if err != nil {
		return "", err
	}
	return result.Content[0].(*mcp.TextContent).Text, nil
}
