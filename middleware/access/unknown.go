package access

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"

	"github.com/mcpsse/mcpsse/backend"
)

// aliasPattern finds an alias, with the double quotes that may stand around it.
var aliasPattern = regexp.MustCompile(`"hidden[-:][0-9a-f]{32}"|hidden[-:][0-9a-f]{32}`)

// alias returns a name that no backend knows. It is the same on every replica,
// so that unsubscribing undoes subscribing.
func alias(item Item) string {
	sum := sha256.Sum256([]byte(item.Name))
	if item.Kind == Resource {
		return "hidden:" + hex.EncodeToString(sum[:16])
	}
	return "hidden-" + hex.EncodeToString(sum[:16])
}

// handleAsUnknown asks the backend for aliases in place of the hidden items, and puts the
// names back in its answer. So the code, text and status are the backend's own for an unknown item.
func handleAsUnknown(ctx context.Context, next backend.Handler, req *backend.Request, hidden []Item) (json.RawMessage, error) {
	names := aliases{}
	for _, item := range hidden {
		names[alias(item)] = item.Name
	}
	renamed := *req
	renamed.Client = aliasClient{req.Client, names}
	var err error
	if namedKind(req.Method) != "" {
		renamed.Name = alias(hidden[0])
	} else if renamed.Params, err = mapNestedItems(req.Method, req.Params, names.rename); err != nil {
		return nil, err
	}
	result, err := next.Handle(ctx, &renamed)
	if failure, ok := errors.AsType[*backend.Error](err); ok {
		return nil, &backend.Error{Code: failure.Code, Message: names.restoreText(failure.Message), Data: names.restoreJSON(failure.Data)}
	}
	return names.restoreJSON(result), err
}

// aliases map each alias to the name that it stands for.
type aliases map[string]string

func (a aliases) rename(item Item) string {
	if _, ok := a[alias(item)]; ok {
		return alias(item)
	}
	return item.Name
}

func (a aliases) restoreText(text string) string {
	return a.restore(text, strconv.Quote)
}

func (a aliases) restoreJSON(data json.RawMessage) json.RawMessage {
	if data == nil {
		return nil
	}
	escaped := make(aliases, len(a))
	for alias, name := range a {
		quoted, _ := json.Marshal(name) // a string always encodes
		escaped[alias] = string(quoted[1 : len(quoted)-1])
	}
	return json.RawMessage(escaped.restore(string(data), func(name string) string { return `"` + name + `"` }))
}

func (a aliases) restore(text string, quote func(string) string) string {
	return aliasPattern.ReplaceAllStringFunc(text, func(match string) string {
		if name, ok := a[match]; ok {
			return name
		}
		if name, ok := a[match[1:len(match)-1]]; ok {
			return quote(name)
		}
		return match
	})
}

// aliasClient puts the names back in notifications, such as the acknowledgement of a subscription.
type aliasClient struct {
	backend.Client
	names aliases
}

func (c aliasClient) Notify(ctx context.Context, method string, params json.RawMessage) error {
	return c.Client.Notify(ctx, method, c.names.restoreJSON(params))
}
