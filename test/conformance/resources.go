package main

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func addResources(server *mcp.Server) {
	add := func(name, description string, contents mcp.ResourceContents) {
		contents.URI = "test://" + name
		resource := &mcp.Resource{URI: contents.URI, Name: name, Description: description, MIMEType: contents.MIMEType}
		server.AddResource(resource, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return readResult(contents), nil
		})
	}
	picture := pixel()
	add("static-text", "A line of text.", mcp.ResourceContents{MIMEType: "text/plain", Text: "Text that never changes."})
	add("static-binary", "An image.", mcp.ResourceContents{MIMEType: picture.MIMEType, Blob: picture.Data})
	add("watched-resource", "Something to subscribe to.", mcp.ResourceContents{MIMEType: "text/plain", Text: "No news."})

	template := &mcp.ResourceTemplate{URITemplate: "test://template/{id}/data", Name: "template", Description: "Quotes its own URI.", MIMEType: "text/plain"}
	server.AddResourceTemplate(template, func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return readResult(mcp.ResourceContents{URI: req.Params.URI, MIMEType: template.MIMEType, Text: "Read from " + req.Params.URI}), nil
	})
}

func readResult(contents mcp.ResourceContents) *mcp.ReadResourceResult {
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{&contents}}
}
