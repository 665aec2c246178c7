package ssehandler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

// This file is how a backend reaches the client of a session.

// ID implements [backend.Session].
func (s *session) ID() string { return s.id }

// State implements [backend.Session].
func (s *session) State() backend.State {
	rec := s.record.Load()
	return backend.State{
		Version: rec.version, Revision: rec.Revision, InitializeParams: rec.Params,
		Initialized: rec.Initialized, LogLevel: rec.LogLevel, Subscriptions: rec.Subscriptions,
	}
}

// Notify implements [backend.Session].
func (s *session) Notify(ctx context.Context, method string, params json.RawMessage) error {
	message, err := jsonrpc.Request(nil, method, params)
	if err != nil {
		return err
	}
	return s.send(ctx, message)
}

// NotifyOnce implements [backend.Session].
func (s *session) NotifyOnce(ctx context.Context, method string, params json.RawMessage) error {
	// The record in hand will not do: if two replicas both trusted theirs, the client could hear twice.
	stored, err := s.h.store.Load(ctx, s.id)
	if err == nil {
		err = s.adopt(stored)
	}
	if err != nil || s.record.Load().Listener != s.h.replica {
		return asClosed(err)
	}
	return s.Notify(ctx, method, params)
}

// Call implements [backend.Session].
func (s *session) Call(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	return s.ask(ctx, s.send, method, params)
}

// Terminate implements [backend.Session].
func (s *session) Terminate(ctx context.Context) error {
	return asClosed(s.h.end(ctx, s.id, backend.EndTerminated))
}

// send puts a message on the listening stream.
func (s *session) send(ctx context.Context, message []byte) error {
	_, err := s.h.store.Append(ctx, s.stream(""), store.Batch{Events: [][]byte{message}})
	return asClosed(err)
}

func asClosed(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return backend.ErrClosed
	}
	return err
}

// Each request to the client has a stream of its own, whose name is the request's
// id and whose one event is the answer. So any replica can take the answer, only
// the first one counts, and an answer that nobody asked for is stored nowhere.
const (
	answerPrefix = "ask-"
	answerLease  = "answer"
)

// ask sends a request by way of send, and waits for the answer.
func (s *session) ask(ctx context.Context, send func(context.Context, []byte) error, method string, params []byte) (json.RawMessage, error) {
	stream := s.stream(answerPrefix + protocol.Random(8))
	id := jsonrpc.AppendString(nil, stream.Name)
	request, err := jsonrpc.Request(id, method, params)
	if err != nil {
		return nil, err
	}
	if s.isReleased() {
		return nil, backend.ErrClosed // no signal would tell of the answer
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := s.watch(stream.Name)
	defer s.unwatch(w)
	if _, err := s.h.store.Open(ctx, stream, store.Lease{ID: answerLease, TTL: 2 * lookAgain}); err != nil {
		return nil, asClosed(err)
	}
	hold, err := s.h.store.Claim(ctx, stream, store.Claim{})
	if err == nil {
		err = send(ctx, request)
	}
	if err != nil {
		return nil, asClosed(err)
	}

	answer, err := s.awaitAnswer(ctx, w, hold.Cursor)
	if err != nil {
		if ctx.Err() != nil {
			s.withdraw(ctx, send, stream, id)
		}
		return nil, err
	}
	if failure := jsonrpc.Member(answer, "error"); failure != nil {
		answered := &backend.Error{}
		if err := json.Unmarshal(failure, answered); err != nil {
			return nil, fmt.Errorf("the client answered %s with a malformed error: %w", method, err)
		}
		return nil, answered
	}
	return jsonrpc.Member(answer, "result"), nil
}

func (s *session) awaitAnswer(ctx context.Context, w *waiter, cursor store.Cursor) ([]byte, error) {
	ticker := time.NewTicker(lookAgain)
	defer ticker.Stop()
	for !s.isReleased() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-w.wake:
		case <-ticker.C:
			_, _ = s.h.store.Append(ctx, cursor.Stream, store.Batch{Lease: answerLease}) // renews; the read below meets any error
		}
		page, err := s.h.store.Since(ctx, cursor)
		switch {
		case len(page.Events) > 0:
			return page.Events[0].Data, nil
		case page.Finished || errors.Is(err, store.ErrNoStream):
			return nil, errors.New("the store has dropped the client's answer")
		}
		s.noteFailure(err)
	}
	return nil, backend.ErrClosed
}

// withdraw tells the client that its answer is no longer wanted, so that it can close a dialog.
func (s *session) withdraw(ctx context.Context, send func(context.Context, []byte) error, stream store.StreamID, id []byte) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookAgain)
	defer cancel()
	// Neither step need succeed: the caller has its error already, and the lease lapses by itself.
	_, _ = s.h.store.Append(ctx, stream, store.Batch{Lease: answerLease, Final: true})
	if message := cancelledNotification(id); errors.Is(send(ctx, message), backend.ErrClosed) {
		_ = s.send(ctx, message)
	}
}

// takeAnswer stores a client's response for the replica that waits for it.
func (s *session) takeAnswer(ctx context.Context, response *jsonrpc.Message) error {
	name, _ := jsonrpc.String(response.ID)
	if !strings.HasPrefix(name, answerPrefix) || !protocol.IsWord(name) {
		return nil
	}
	answer := jsonrpc.WithMember(nil, "result", response.Result)
	if response.Error != nil {
		answer = jsonrpc.WithMember(nil, "error", response.Error)
	}
	_, err := s.h.store.Append(ctx, s.stream(name), store.Batch{Events: [][]byte{answer}, Lease: answerLease, Final: true})
	if errors.Is(err, store.ErrNoStream) || errors.Is(err, store.ErrSettled) {
		return nil // late or repeated
	}
	return err
}
