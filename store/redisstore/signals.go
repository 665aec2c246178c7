package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/store"
)

// Messages on the channels. Replicas of different releases exchange them, so they are part of the format.
const (
	signalStream    = "stream"    // then the session id and the stream's name
	signalSession   = "session"   // then the session id
	signalPublished = "published" // alone: the data is in the shared stream
	signalBeat      = "beat"      // then a token; only a store's own channel has these
)

func streamSignal(stream store.StreamID) string {
	return signalStream + " " + stream.Session + " " + stream.Name
}

func sessionSignal(id string) string { return signalSession + " " + id }

const (
	// publishedPoll is how often a subscriber reads the published messages, told or not.
	publishedPoll = 4 * time.Second
	// reconnectPause is the wait before a lost subscription is made again.
	reconnectPause = 200 * time.Millisecond
	// publishedPage is how many published messages one read returns.
	publishedPage = 100
)

// subscriber has one connection and three goroutines, which run until stop is called: one reads
// the connection, one sends beats, and one reads the published messages, whose shard may be down.
type subscriber struct {
	store     *Store
	receive   func(store.Signal)
	heartbeat heartbeat
	after     string // the id of the last published message that was delivered

	beatNow, catchUpNow chan struct{}
}

// nudge has the goroutine that waits on a channel act now, or when it is free.
func nudge(waiting chan<- struct{}) {
	select {
	case waiting <- struct{}{}:
	default:
	}
}

// Publish implements [store.Signals]. A subscriber that is cut off finds the
// last 10,000 messages, for 5 minutes.
func (s *Store) Publish(ctx context.Context, data []byte) error {
	return s.pipeline.one(ctx, s.sharedGrowth("publish", s.token(), data, s.allChannel, signalPublished)).err
}

// Subscribe implements [store.Signals]. It uses one connection, and makes it again when it fails.
func (s *Store) Subscribe(ctx context.Context, receive func(store.Signal)) (stop func(), err error) {
	r := s.pipeline.one(ctx, s.shared("latest"))
	sub := &subscriber{
		store: s, receive: receive, after: r.text(), beatNow: make(chan struct{}, 1), catchUpNow: make(chan struct{}, 1),
		heartbeat: heartbeat{store: s, receive: receive, awaited: map[string]chan<- struct{}{}},
	}
	sub.heartbeat.reliable.Store(true) // until a beat is lost
	if r.err != nil {
		return nil, r.err
	}
	pubsub, err := sub.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("redisstore: subscribing: %w", err)
	}
	s.mu.Lock()
	s.subscribers = append(s.subscribers, sub)
	s.mu.Unlock()

	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var goroutines sync.WaitGroup
	goroutines.Go(func() { sub.run(running, pubsub) })
	goroutines.Go(func() { sub.heartbeat.run(running, sub.beatNow) })
	goroutines.Go(func() { sub.followPublished(running) })
	return func() {
		cancel()
		s.mu.Lock()
		s.subscribers = slices.DeleteFunc(s.subscribers, func(other *subscriber) bool { return other == sub })
		s.mu.Unlock()
		goroutines.Wait()
	}, nil
}

func (s *Store) signalHere(signal store.Signal) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, sub := range s.subscribers {
		sub.receive(signal)
	}
}

func (s *Store) wakeHere(stream store.StreamID) {
	s.signalHere(store.Signal{Kind: store.StreamChanged, Stream: stream})
}

// connect returns once Redis has confirmed the subscription. One command names
// both channels, so the first confirmation stands for both.
func (sub *subscriber) connect(ctx context.Context) (*redis.PubSub, error) {
	s := sub.store
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	pubsub := s.pipeline.client.Subscribe(ctx, s.allChannel, s.ownChannel)
	if _, err := pubsub.ReceiveTimeout(ctx, s.options.Timeout); err != nil {
		return nil, errors.Join(err, pubsub.Close())
	}
	return pubsub, nil
}

func (sub *subscriber) run(ctx context.Context, pubsub *redis.PubSub) {
	for {
		if sub.listen(ctx, pubsub); ctx.Err() == nil {
			sub.heartbeat.noteLoss()
		}
		for pubsub = nil; pubsub == nil; pubsub, _ = sub.connect(ctx) { // the other operations report the outage
			select {
			case <-ctx.Done():
				return
			case <-time.After(reconnectPause):
			}
		}
		nudge(sub.beatNow)
		nudge(sub.catchUpNow)
	}
}

// listen delivers signals until the connection fails, no beats come through it or ctx ends, and closes it.
func (sub *subscriber) listen(ctx context.Context, pubsub *redis.PubSub) {
	hangUp := func() { _ = pubsub.Close() } // a second Close only says so
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	for lastBeat := time.Now(); ; {
		left := beatInterval + beatTimeout - time.Since(lastBeat)
		if left <= 0 {
			return
		}
		received, err := pubsub.ReceiveTimeout(ctx, left)
		if err != nil {
			return
		}
		if message, ok := received.(*redis.Message); ok && strings.HasPrefix(message.Payload, signalBeat+" ") {
			lastBeat = time.Now()
			sub.heartbeat.hear(message.Payload)
		} else if ok {
			sub.deliver(message.Payload)
		}
	}
}

func (sub *subscriber) deliver(message string) {
	kind, rest, _ := strings.Cut(message, " ")
	session, name, _ := strings.Cut(rest, " ")
	switch stream := (store.StreamID{Session: session, Name: name}); kind {
	case signalStream:
		sub.receive(store.Signal{Kind: store.StreamChanged, Stream: stream})
	case signalSession:
		sub.receive(store.Signal{Kind: store.SessionChanged, Stream: stream})
	case signalPublished:
		nudge(sub.catchUpNow)
	}
}

func (sub *subscriber) followPublished(ctx context.Context) {
	for {
		pause := publishedPoll
		if !sub.catchUp(ctx) {
			pause = beatInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-sub.catchUpNow:
		case <-time.After(pause):
		}
	}
}

// catchUp delivers the published messages past the last one, and reports whether it has reached their end.
func (sub *subscriber) catchUp(ctx context.Context) bool {
	for s := sub.store; ; {
		r := s.pipeline.one(ctx, s.shared("published", sub.after, publishedPage))
		after, messages := r.text(), r.texts()
		if r.err != nil {
			return false
		}
		sub.after = after
		for _, data := range messages {
			sub.receive(store.Signal{Kind: store.Published, Data: []byte(data)})
		}
		if len(messages) < publishedPage {
			return true
		}
	}
}

// signalsAreReliable reports whether a change in Redis reaches this store's subscribers, or else [store.Missed] does.
func (s *Store) signalsAreReliable() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.subscribers) > 0 && !slices.ContainsFunc(s.subscribers, func(sub *subscriber) bool { return !sub.heartbeat.reliable.Load() })
}
