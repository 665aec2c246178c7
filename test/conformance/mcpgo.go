package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/backend/mcpgo"
	"github.com/mcpsse/mcpsse/middleware"
)

// mcpgoFixture is the fixture as a server of mark3labs/mcp-go.
type mcpgoFixture struct{ *server.MCPServer }

func newMCPGoStack(options middleware.Options, edits ...middleware.Edit) (*middleware.Stack, error) {
	f := mcpgoFixture{server.NewMCPServer("mcpsse-conformance", "1.0.0", server.WithToolCapabilities(true),
		server.WithPromptCapabilities(true), server.WithResourceCapabilities(true, true), server.WithLogging(), server.WithCompletions())}
	f.addContentTools()
	f.addStreamTools()
	f.addRequestTools()
	f.addInputTools()
	f.addPrompts()
	f.addResources()
	return middleware.New(disconnector{mcpgo.New(f.MCPServer)}, options, edits...)
}

// disconnector ends the connection of test_reconnection, which a tool of mcp-go has no way to do.
type disconnector struct{ next backend.Handler }

func (d disconnector) Unwrap() backend.Handler { return d.next }

func (d disconnector) Handle(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	if req.Name == "test_reconnection" {
		req.Disconnect(100 * time.Millisecond)
	}
	return d.next.Handle(ctx, req)
}

func (f mcpgoFixture) addTool(name, description string, handler server.ToolHandlerFunc) {
	f.AddTool(mcp.NewTool(name, mcp.WithDescription(description)), handler)
}

func (mcpgoFixture) image() mcp.ImageContent {
	return mcp.NewImageContent(base64.StdEncoding.EncodeToString(pixel().Data), pixel().MIMEType)
}

func (mcpgoFixture) text(uri string) mcp.TextResourceContents {
	return mcp.TextResourceContents{URI: uri, MIMEType: "text/plain", Text: "Read from " + uri}
}

func (f mcpgoFixture) addContentTools() {
	add := func(name, description string, content ...mcp.Content) {
		f.addTool(name, description, func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: content}, nil
		})
	}
	text, resource := mcp.NewTextContent("Some plain text."), mcp.NewEmbeddedResource(f.text("test://embedded-resource"))
	add("test_simple_text", "Returns text.", text)
	add("test_image_content", "Returns an image.", f.image())
	add("test_audio_content", "Returns a sound.", mcp.NewAudioContent(base64.StdEncoding.EncodeToString([]byte(silence)), "audio/wav"))
	add("test_embedded_resource", "Returns a resource.", resource)
	add("test_multiple_content_types", "Returns text, an image and a resource.", text, f.image(), resource)
	add("test_reconnection", "Ends its connection, so that the client must resume to get the result.", text)
	f.addTool("test_error_handling", "Always fails.", func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultError("failed, as asked"), nil
	})
	for name, schema := range map[string]string{"json_schema_2020_12_tool": parcelSchema, "test_param_header": mirroredSchema} {
		tool := mcp.NewToolWithRawSchema(name, "Returns its arguments.", json.RawMessage(schema))
		f.AddTool(tool, func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultText(fmt.Sprint("Called with ", req.GetArguments())), nil
		})
	}
}

func (f mcpgoFixture) addStreamTools() {
	add := func(name, description string, step func(ctx context.Context, req mcp.CallToolRequest, percent int) error) {
		f.addTool(name, description, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			_, err := inSteps(ctx, func(percent int) error { return step(ctx, req, percent) })
			return mcp.NewToolResultText("Done."), err
		})
	}
	for _, name := range []string{"test_tool_with_logging", "test_logging_tool"} {
		add(name, "Logs three messages.", func(ctx context.Context, _ mcp.CallToolRequest, percent int) error {
			return f.SendLogMessageToClient(ctx, mcp.NewLoggingMessageNotification(mcp.LoggingLevelInfo, name, fmt.Sprintf("%d%% done", percent)))
		})
	}
	add("test_tool_with_progress", "Reports its progress three times.", func(ctx context.Context, req mcp.CallToolRequest, percent int) error {
		if req.Params.Meta == nil {
			return nil
		}
		return f.SendProgressNotificationToClient(ctx, mcp.NewProgressNotification(req.Params.Meta.ProgressToken, float64(percent), new(100.0), nil))
	})
	for name, method := range map[string]string{
		"test_trigger_tool_change":   mcp.MethodNotificationToolsListChanged,
		"test_trigger_prompt_change": mcp.MethodNotificationPromptsListChanged,
	} {
		f.addTool(name, "Sends "+method+" to the clients of this replica.", func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			f.SendNotificationToAllClients(method, nil)
			return mcp.NewToolResultText("Sent " + method), nil
		})
	}
}

func (f mcpgoFixture) addPrompts() {
	add := func(name, description string, arguments []string, content func(values map[string]string) mcp.Content) {
		options := []mcp.PromptOption{mcp.WithPromptDescription(description)}
		for _, argument := range arguments {
			options = append(options, mcp.WithArgument(argument, mcp.RequiredArgument()))
		}
		f.AddPrompt(mcp.NewPrompt(name, options...), func(_ context.Context, req mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return f.prompt(content(req.Params.Arguments)), nil
		})
	}
	add("test_simple_prompt", "Has only text.", nil, func(map[string]string) mcp.Content { return mcp.NewTextContent("Say something.") })
	add("test_prompt_with_arguments", "Quotes its arguments.", []string{"arg1", "arg2"}, func(values map[string]string) mcp.Content {
		return mcp.NewTextContent(fmt.Sprintf("Compare %s with %s.", values["arg1"], values["arg2"]))
	})
	add("test_prompt_with_embedded_resource", "Embeds a resource.", []string{"resourceUri"}, func(values map[string]string) mcp.Content {
		return mcp.NewEmbeddedResource(f.text(values["resourceUri"]))
	})
	add("test_prompt_with_image", "Shows an image.", nil, func(map[string]string) mcp.Content { return f.image() })
	f.AddPrompt(mcp.NewPrompt("test_input_required_result_prompt", mcp.WithPromptDescription("Asks the user first.")), f.askForContext)
}

func (mcpgoFixture) prompt(content mcp.Content) *mcp.GetPromptResult {
	return mcp.NewGetPromptResult("", []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, content)})
}

func (f mcpgoFixture) addResources() {
	readText := func(_ context.Context, req mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		return []mcp.ResourceContents{f.text(req.Params.URI)}, nil
	}
	readImage := func(_ context.Context, req mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		return []mcp.ResourceContents{mcp.BlobResourceContents{URI: req.Params.URI, MIMEType: f.image().MIMEType, Blob: f.image().Data}}, nil
	}
	for name, read := range map[string]server.ResourceHandlerFunc{"static-text": readText, "static-binary": readImage, "watched-resource": readText} {
		f.AddResource(mcp.NewResource("test://"+name, name, mcp.WithResourceDescription("Never changes.")), read)
	}
	f.AddResourceTemplate(mcp.NewResourceTemplate("test://template/{id}/data", "template", mcp.WithTemplateDescription("Quotes its own URI.")), readText)
}
