package redisstore

import (
	"context"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// sampledKeys is how many keys are tried in the search for a cluster's primaries.
// That finds one with as few as 32 of the 16,384 slots.
const sampledKeys = 4096

// shardOf returns the address of the key's primary in the client's slot map. It
// returns "" if there is no cluster, or no primary, which sending will then report.
func (p *pipeline) shardOf(ctx context.Context, key string) string {
	if cluster, ok := p.client.(*redis.ClusterClient); ok {
		if primary, err := cluster.MasterForKey(ctx, key); err == nil {
			return primary.Options().Addr
		}
	}
	return ""
}

// keyByShard returns a key in each shard. It asks no server, since one may be frozen.
func (p *pipeline) keyByShard(ctx context.Context, prefix string) map[string]string {
	count, keys := 1, map[string]string{}
	if _, ok := p.client.(*redis.ClusterClient); ok {
		count = sampledKeys
	}
	for i := range count {
		key := prefix + ":{" + strconv.Itoa(i) + "}"
		keys[p.shardOf(ctx, key)] = key
	}
	return keys
}

// reloadSlots has a cluster's client look for a new primary, in the background.
// Left to itself, it would ask a dead one for up to a minute.
func (p *pipeline) reloadSlots(ctx context.Context) {
	if cluster, ok := p.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
}
