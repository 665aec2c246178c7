package main

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/png"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// addContentTools adds the tools whose result is always the same.
func addContentTools(server *mcp.Server) {
	add := func(name, description string, content ...mcp.Content) {
		addTool(server, name, description, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: content}, nil
		})
	}
	text, resource := &mcp.TextContent{Text: "Some plain text."}, embedded("test://embedded-resource")
	add("test_simple_text", "Returns text.", text)
	add("test_image_content", "Returns an image.", pixel())
	add("test_audio_content", "Returns a sound.", &mcp.AudioContent{MIMEType: "audio/wav", Data: []byte(silence)})
	add("test_embedded_resource", "Returns a resource.", resource)
	add("test_multiple_content_types", "Returns text, an image and a resource.", text, pixel(), resource)

	addTool(server, "test_error_handling", "Always fails.", func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result := &mcp.CallToolResult{}
		result.SetError(errors.New("failed, as asked"))
		return result, nil
	})
}

// silence is a WAV file of two samples.
const silence = "RIFF\x26\x00\x00\x00WAVE" +
	"fmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x40\x1f\x00\x00\x01\x00\x08\x00" + // PCM, mono, 8 kHz, 8 bits
	"data\x02\x00\x00\x00\x80\x80"

func pixel() *mcp.ImageContent {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, 1, 1))) // a buffer takes every write
	return &mcp.ImageContent{MIMEType: "image/png", Data: file.Bytes()}
}

func embedded(uri string) *mcp.EmbeddedResource {
	return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri, MIMEType: "text/plain", Text: "What the resource holds."}}
}
