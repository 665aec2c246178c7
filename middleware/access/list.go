package access

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpsse/mcpsse/backend"
)

// listing says where a result has its entries, and which member names each.
type listing struct {
	kind         Kind
	member, name string
}

var listings = map[string]listing{
	"tools/list":               {Tool, "tools", "name"},
	"prompts/list":             {Prompt, "prompts", "name"},
	"resources/list":           {Resource, "resources", "uri"},
	"resources/templates/list": {Resource, "resourceTemplates", "uriTemplate"},
	methodRead:                 {Resource, "contents", "uri"},
}

// maxPages bounds the backend's pages that make one for the client.
const maxPages = 1000

type object = map[string]json.RawMessage

// list returns a page without its hidden entries. A cursor often holds the name of
// the entry before it, so a page that ends in a hidden entry is joined with the next.
func (w *wrapper) list(ctx context.Context, req *backend.Request, l listing, personal bool) (json.RawMessage, error) {
	visible, request := []json.RawMessage{}, *req
	for range maxPages {
		result, err := w.next.Handle(ctx, new(request))
		if err != nil || len(result) == 0 {
			return result, err
		}
		var page object
		var entries []json.RawMessage
		if err := json.Unmarshal(result, &page); err != nil {
			return nil, fmt.Errorf("access: the result cannot be filtered: %w", err)
		}
		if page[l.member] == nil && len(visible) == 0 {
			return result, nil // it asks for input, for example
		}
		if err := json.Unmarshal(page[l.member], &entries); err != nil {
			return nil, fmt.Errorf("access: the result's %s cannot be filtered: %w", l.member, err)
		}
		endsHidden := false
		for _, entry := range entries {
			if endsHidden = !w.shows(ctx, req.Method, l, entry); !endsHidden {
				visible = append(visible, entry)
			}
		}
		if cursor := stringMember(page, "nextCursor"); endsHidden && cursor != "" {
			params := object{}
			_ = json.Unmarshal(req.Params, &params) // it is an object or nil
			params["cursor"] = page["nextCursor"]
			request.Params = encode(params)
			continue
		}
		page[l.member] = encode(visible)
		if personal && page["cacheScope"] != nil { // where it is missing, the core adds "private"
			page["cacheScope"] = json.RawMessage(`"private"`)
		}
		return encode(page), nil
	}
	return nil, fmt.Errorf("access: %d pages in a row end in a hidden entry", maxPages)
}

// shows reports whether the caller may see an entry. That of a read is content, and so needs its scopes too.
func (w *wrapper) shows(ctx context.Context, method string, l listing, entry json.RawMessage) bool {
	var members object
	if json.Unmarshal(entry, &members) != nil {
		return false
	}
	d := w.rules.decide(ctx, Item{l.kind, stringMember(members, l.name)})
	return !d.Hide && (method != methodRead || hasScopes(backend.CallerFrom(ctx), d.Scopes))
}

// complete leaves out the values that would make a template the URI of a hidden resource.
func (w *wrapper) complete(ctx context.Context, req *backend.Request) (json.RawMessage, error) {
	var params struct {
		Ref      struct{ URI string }
		Argument struct{ Name string }
		Context  struct{ Arguments map[string]string }
	}
	_ = json.Unmarshal(req.Params, &params) // the backend reports a member of the wrong type
	result, err := w.next.Handle(ctx, req)
	template, templateErr := uritemplate.New(params.Ref.URI)
	if err != nil || templateErr != nil || params.Ref.URI == "" {
		return result, err
	}
	known := uritemplate.Values{}
	for _, name := range template.Varnames() {
		known.Set(name, uritemplate.String("{"+name+"}"))
	}
	for name, value := range params.Context.Arguments {
		known.Set(name, uritemplate.String(value))
	}
	return editMember(result, "completion", func(completion completion) (completion, error) {
		before := len(completion.Values)
		completion.Values = slices.DeleteFunc(completion.Values, func(value string) bool {
			known.Set(params.Argument.Name, uritemplate.String(value))
			uri, err := template.Expand(known)
			return err != nil || w.rules.decide(ctx, Item{Resource, uri}).Hide
		})
		completion.Total -= min(completion.Total, before-len(completion.Values))
		return completion, nil
	})
}

type completion struct {
	Values  []string `json:"values"`
	Total   int      `json:"total,omitzero"`
	HasMore bool     `json:"hasMore,omitzero"`
}

func stringMember(members object, key string) (text string) {
	_ = json.Unmarshal(members[key], &text) // anything else counts as ""
	return text
}

func encode[T object | []json.RawMessage](value T) json.RawMessage {
	data, _ := json.Marshal(value) // its parts have been parsed
	return data
}
