package tasks_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsse/mcpsse/backend/gosdk"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/middleware/tasks"
)

func Example() {
	plugin, err := tasks.New(tasks.Options{Tools: map[string]tasks.Rule{"report": {Grace: time.Second}}})
	if err != nil {
		log.Fatal(err)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	stack, err := middleware.New(gosdk.New(server), middleware.Options{}, middleware.Use(plugin))
	if err != nil {
		log.Fatal(err)
	}
	// Serve the stack here. Shutdown waits for the calls that have outlived their POST.
	fmt.Println(plugin.Name, stack.Shutdown(context.Background()))
	// Output: tasks <nil>
}
