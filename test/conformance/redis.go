package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/mcpsse/mcpsse/store/redisstore"
)

// openRedis returns a store, and its client to close after the stack has shut down.
func openRedis(ctx context.Context, url string) (*redis.Client, *redisstore.Store, error) {
	options, err := redis.ParseURL(url)
	if err != nil { // its text may quote a password
		return nil, nil, errors.New("not a Redis URL: use the form redis://HOST:PORT")
	}
	logging.Disable() // go-redis prints each failed dial; the store's errors give the cause once
	client := redis.NewClient(options)
	store, err := redisstore.New(ctx, client, redisstore.Options{})
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("cannot use Redis at %s: %w", options.Addr, err), client.Close())
	}
	return client, store, nil
}
