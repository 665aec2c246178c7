package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/roundtrip"
	"github.com/mcpsse/mcpsse/middleware/tasks"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// longCallPlugins returns the plugins that let a 2026-07-28 call outlive its POST. The client is nil without -redis.
func longCallPlugins(ctx context.Context, c config, client *redis.Client) ([]middleware.Plugin, error) {
	var plugins []middleware.Plugin
	var errs []error
	add := func(plugin middleware.Plugin, err error) { plugins, errs = append(plugins, plugin), append(errs, err) }
	// The plugins cannot use the sessions' store. Nil stands for one in memory.
	storeAt := func(prefix string) store.Store {
		if client == nil {
			return nil
		}
		shared, err := redisstore.New(ctx, client, redisstore.Options{Prefix: prefix})
		if err != nil {
			errs = append(errs, fmt.Errorf("-redis: %w", err))
			return nil
		}
		return shared
	}
	if len(c.command) == 0 {
		add(roundtrip.New(roundtrip.Options{Tools: []string{"order"}, Store: storeAt("mcpsse-roundtrip")}))
	}
	if len(c.tasks) > 0 {
		rules := map[string]tasks.Rule{}
		for _, tool := range c.tasks {
			rules[tool] = tasks.Rule{Grace: time.Second}
		}
		add(tasks.New(tasks.Options{Tools: rules, Store: storeAt("mcpsse-tasks")}))
	}
	return plugins, errors.Join(errs...)
}

// addOrderTool adds a tool that is written for sessions: it has a side effect, and then
// waits for the user. Through roundtrip it also serves 2026-07-28, and still starts only once.
func addOrderTool(server *mcp.Server) {
	var starts atomic.Int64
	mcp.AddTool(server, &mcp.Tool{Name: "order", Description: "Numbers an order, asks the user, and returns the number and the action chosen."},
		func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			number := starts.Add(1)
			answer, err := req.Session.Elicit(ctx, yesOrNo(fmt.Sprintf("Place order %d?", number)))
			if err != nil {
				return nil, nil, err
			}
			return text(fmt.Sprintf("order %d: %s", number, answer.Action)), nil, nil
		})
}
