package redisstore

import (
	"context"
	"errors"
	"fmt"
	"os"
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
)

func streamSignal(stream store.StreamID) string {
	return signalStream + " " + stream.Session + " " + stream.Name
}

func sessionSignal(id string) string { return signalSession + " " + id }

const (
	// heartbeat is the silence after which a subscriber pings, and then the time that
	// the answer gets. It also reads the published messages that often, told or not.
	heartbeat = 5 * time.Second
	// reconnectPause is the wait before a lost subscription is made again.
	reconnectPause = 200 * time.Millisecond
	// publishedPage is how many published messages one read returns.
	publishedPage = 100
)

// subscriber has one connection, which one goroutine reads until stop is called.
type subscriber struct {
	store    *Store
	receive  func(store.Signal)
	after    string    // the id of the last published message that was delivered
	caughtUp time.Time // when those were last read to their end
}

// Publish implements [store.Signals]. A subscriber that is cut off finds the
// last 10,000 messages, for 5 minutes.
func (s *Store) Publish(ctx context.Context, data []byte) error {
	return s.pipeline.one(ctx, s.sharedGrowth("publish", s.token(), data, s.allChannel, signalPublished)).err
}

// Subscribe implements [store.Signals]. It uses one connection, and makes it again when it fails.
func (s *Store) Subscribe(ctx context.Context, receive func(store.Signal)) (stop func(), err error) {
	r := s.pipeline.one(ctx, s.shared("latest"))
	sub := &subscriber{store: s, receive: receive, after: r.text()}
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
	var reader sync.WaitGroup
	reader.Go(func() { sub.run(running, pubsub) })
	return func() {
		cancel()
		s.mu.Lock()
		s.subscribers = slices.DeleteFunc(s.subscribers, func(other *subscriber) bool { return other == sub })
		s.mu.Unlock()
		reader.Wait()
	}, nil
}

func (s *Store) signalHere(signal store.Signal) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, sub := range s.subscribers {
		sub.receive(signal)
	}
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
		sub.listen(ctx, pubsub)
		for pubsub = nil; pubsub == nil; pubsub, _ = sub.connect(ctx) { // the other operations report the outage
			select {
			case <-ctx.Done():
				return
			case <-time.After(reconnectPause):
			}
		}
		sub.caughtUp = time.Time{}
		sub.receive(store.Signal{Kind: store.Missed})
	}
}

// listen delivers signals until the connection fails or ctx ends, and closes it.
func (sub *subscriber) listen(ctx context.Context, pubsub *redis.PubSub) {
	hangUp := func() { _ = pubsub.Close() } // a second Close only says so
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	for pinged := false; ; {
		if time.Since(sub.caughtUp) >= heartbeat {
			sub.catchUp(ctx)
		}
		received, err := pubsub.ReceiveTimeout(ctx, heartbeat)
		silent := errors.Is(err, os.ErrDeadlineExceeded)
		if err != nil && (!silent || pinged || pubsub.Ping(ctx) != nil) {
			return
		}
		pinged = silent
		if message, ok := received.(*redis.Message); ok {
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
		sub.caughtUp = time.Time{}
	}
}

// catchUp delivers the published messages past the last one. If it fails, listen calls it again.
func (sub *subscriber) catchUp(ctx context.Context) {
	for s := sub.store; ; {
		r := s.pipeline.one(ctx, s.shared("published", sub.after, publishedPage))
		after, messages := r.text(), r.texts()
		if r.err != nil {
			return
		}
		sub.after = after
		for _, data := range messages {
			sub.receive(store.Signal{Kind: store.Published, Data: []byte(data)})
		}
		if len(messages) < publishedPage {
			sub.caughtUp = time.Now()
			return
		}
	}
}

// signalsAreReliable reports whether a change in Redis reaches this store's subscribers, or else [store.Missed] does.
func (s *Store) signalsAreReliable() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.subscribers) > 0
}
