package roundtrip

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpsse/mcpsse/backend"
)

const methodRead = "resources/read"

// choice is the tools, prompts and resources that may ask the client.
type choice struct {
	names     map[item]bool
	templates []*regexp.Regexp
}

type item struct{ method, name string }

func newChoice(o Options) (*choice, error) {
	c := &choice{names: map[item]bool{}}
	for _, list := range []struct {
		option, method string
		names          []string
	}{{"Tools", "tools/call", o.Tools}, {"Prompts", "prompts/get", o.Prompts}, {"Resources", methodRead, o.Resources}} {
		for _, name := range list.names {
			if name == "" {
				return nil, fmt.Errorf("option %s has an empty name", list.option)
			}
			c.names[item{list.method, name}] = true
		}
	}
	for _, uri := range o.Resources {
		if strings.Contains(uri, "{") {
			template, err := uritemplate.New(uri)
			if err != nil {
				return nil, fmt.Errorf("option Resources has %q, which is no URI template: %w", uri, err)
			}
			c.templates = append(c.templates, template.Regexp())
		}
	}
	return c, nil
}

func (c *choice) has(req *backend.Request) bool {
	return c.names[item{req.Method, req.Name}] ||
		req.Method == methodRead && slices.ContainsFunc(c.templates, func(t *regexp.Regexp) bool { return t.MatchString(req.Name) })
}
