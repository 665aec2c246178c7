package redisstore_test

import (
	"context"
	"encoding/json"
	"log"
	"net/http"

	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/middleware"
	"github.com/mcpsse/mcpsse/ssehandler"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

// Every process that runs this is a replica of the others. It needs a Redis server.
func Example() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	shared, err := redisstore.New(context.Background(), client, redisstore.Options{Prefix: "weather"})
	if err != nil {
		log.Fatal(err)
	}
	server := backend.HandlerFunc(func(context.Context, *backend.Request) (json.RawMessage, error) {
		return nil, nil // or gosdk.New(server), for a server of the Go SDK
	})
	stack, err := middleware.New(server, middleware.Options{Core: ssehandler.Options{Store: shared}})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8081", stack))
}
