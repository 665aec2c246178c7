//go:build chaos && unix

package redisstore_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
	"github.com/mcpsse/mcpsse/internal/testkit/redistest"
	"github.com/mcpsse/mcpsse/store"
	"github.com/mcpsse/mcpsse/store/redisstore"
)

const recoveryBound = 10 * time.Second

func keyOf(id string) string { return "mcpsse:{" + id + "}" }

func createMany(t *testing.T, s store.Store, count int) (ids []string) {
	for range count {
		session := newSession(time.Hour)
		require.NoError(t, s.Create(t.Context(), session, roomy))
		ids = append(ids, session.ID)
	}
	return ids
}

// users touch their sessions until they are stopped.
type users struct {
	calls, failures, slowest atomic.Int64
	stop                     func()
}

func use(t *testing.T, s store.Store, ids []string) *users {
	u := &users{}
	var stopped atomic.Bool
	var group sync.WaitGroup
	for _, id := range ids {
		group.Go(func() {
			for ; !stopped.Load(); time.Sleep(20 * time.Millisecond) {
				began := time.Now()
				if _, err := s.Touch(t.Context(), id, ""); err != nil && !stopped.Load() {
					u.failures.Add(1)
				}
				u.calls.Add(1)
				u.slowest.Store(max(u.slowest.Load(), int64(time.Since(began))))
			}
		})
	}
	u.stop = func() {
		stopped.Store(true)
		group.Wait()
	}
	t.Cleanup(u.stop)
	return u
}

// expectRecovery is called when a failover has ended.
func (h holding) expectRecovery(ids []string) {
	began := time.Now()
	for _, id := range ids {
		require.Eventually(h.t, func() bool { return errorOf(h.store.Touch(h.t.Context(), id, "")) == nil }, mcptest.Patience, tick)
	}
	h.t.Logf("its sessions were back %v after the failover", time.Since(began))
	assert.Less(h.t, time.Since(began), recoveryBound)
	h.next(store.Missed)
	h.awaitSignalled()
}

func TestALostShardSparesTheOthersAndIsBackSoonAfterItsFailover(t *testing.T) {
	for name, lose := range map[string]func(*redistest.Server){"killed": (*redistest.Server).Kill, "frozen": (*redistest.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.StartReplicatedCluster(t)
			h := hold(t, open(t, cluster.Client(t), redisstore.Options{}))
			victim := cluster.PrimaryOf("mcpsse:signals") // it has the subscription too
			var own, others []string
			for _, id := range createMany(t, h.store, 60) {
				if cluster.PrimaryOf(keyOf(id)) == victim {
					own = append(own, id)
				} else {
					others = append(others, id)
				}
			}
			awaitCopy(t, cluster.Partner(victim), victim)
			healthy := use(t, h.store, others)
			use(t, h.store, own)

			lose(victim)
			cluster.AwaitFailover(victim)
			h.expectRecovery(own)
			healthy.stop()
			t.Logf("other shards: %d calls, the slowest %v", healthy.calls.Load(), time.Duration(healthy.slowest.Load()))
			assert.Zero(t, healthy.failures.Load())
		})
	}
}

// awaitCopy returns when the replica has as many keys as its primary.
func awaitCopy(t *testing.T, replica, primary *redistest.Server) {
	client, want := replica.Client(t), primary.Client(t).DBSize(t.Context()).Val()
	require.Eventually(t, func() bool { return client.DBSize(t.Context()).Val() == want }, mcptest.Patience, tick)
}

func TestAFrozenSentinelPrimaryIsReplacedSoonAfterItsFailover(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	h := hold(t, open(t, sentinel.Client(t), redisstore.Options{}))
	ids, primary := createMany(t, h.store, 20), sentinel.Primary()
	awaitCopy(t, sentinel.Replica(), primary)
	use(t, h.store, ids)

	primary.Freeze()
	require.Eventually(t, func() bool { return sentinel.Primary() != primary }, mcptest.Patience, 20*time.Millisecond)
	h.expectRecovery(ids)
}

func TestASubscriptionFollowsAPlannedSentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	h := hold(t, open(t, sentinel.Client(t), redisstore.Options{}))
	awaitCopy(t, sentinel.Replica(), sentinel.Primary())

	sentinel.Failover()
	h.expectInTime(store.Missed, time.Now())
	h.awaitSignalled()
	writer := open(t, sentinel.Client(t), patient)
	require.NoError(t, errorOf(writer.Append(t.Context(), h.cursor.Stream, store.Batch{Events: events("after")})))
	assert.Equal(t, h.cursor.Stream, h.next(store.StreamChanged).Stream)
}

func TestClusterNodesThatLoseEachOthersMessagesGiveMissed(t *testing.T) {
	t.Parallel()
	const publishPackets, noPackets = 4, -1
	cluster := redistest.StartReplicatedCluster(t, "--enable-debug-command", "local")
	h := hold(t, open(t, cluster.Client(t), redisstore.Options{}))
	node := cluster.PrimaryOf("mcpsse:signals").Client(t)

	require.NoError(t, node.Do(t.Context(), "DEBUG", "DROP-CLUSTER-PACKET-FILTER", publishPackets).Err())
	h.expectInTime(store.Missed, time.Now())
	assert.False(t, h.isSignalled())
	require.NoError(t, node.Do(t.Context(), "DEBUG", "DROP-CLUSTER-PACKET-FILTER", noPackets).Err())
	h.awaitSignalled()
}

func TestAHalfMovedSlotIsRetriedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartReplicatedCluster(t)
	s := open(t, cluster.Client(t), patient)
	ids := createMany(t, s, 30)
	moving := store.StreamID{Session: ids[0]}
	add := func() error { return errorOf(s.Append(t.Context(), moving, store.Batch{Events: events("event")})) }
	require.NoError(t, add())
	slot := cluster.Slot(keyOf(ids[0]))
	migration := cluster.BeginMigration(slot, nil)
	require.NoError(t, migration.Move(keyOf(ids[0])))

	const appends = 20 // more than there are senders
	results := make(chan error, appends)
	for range appends {
		go func() { results <- add() }()
	}
	for range 50 {
		for _, id := range ids {
			if cluster.Slot(keyOf(id)) != slot {
				require.NoError(t, errorOf(s.Touch(t.Context(), id, "")))
			}
		}
	}
	require.Empty(t, results, "they should wait for the slot")
	require.NoError(t, migration.Finish())
	for range appends {
		require.NoError(t, <-results)
	}
	held, err := s.Claim(t.Context(), moving, store.Claim{})
	require.NoError(t, err)
	assert.EqualValues(t, 1+appends, held.Last)
}
