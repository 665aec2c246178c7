package ssehandler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/mcpsse/mcpsse/backend"
	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/internal/protocol"
	"github.com/mcpsse/mcpsse/store"
)

// This file is what application code can do to sessions, from any replica.

// Send puts one event on a session's listening stream, where it waits if the
// client is away. Until a session has initialized, data is any text; after that
// it must be a JSON-RPC notification. An unknown session is [store.ErrNotFound].
func (h *Handler) Send(ctx context.Context, sessionID string, data []byte) error {
	rec, err := h.loadRecord(ctx, sessionID)
	if err != nil {
		return err
	}
	data = bytes.Clone(data)
	if rec.hasInitialized() || !rec.GetFirst {
		body, refusal := jsonrpc.Parse(data, jsonrpc.Limits{Depth: math.MaxInt, Batch: 1})
		if refusal != nil || body.Batch || body.Messages[0].ID != nil || body.Messages[0].IsResponse() {
			return errors.New("ssehandler: a session that has initialized takes only JSON-RPC notifications")
		}
		if data, err = jsonrpc.OneLine(data); err != nil {
			return fmt.Errorf("ssehandler: the notification is %w", err)
		}
	}
	_, err = h.store.Append(ctx, store.StreamID{Session: sessionID}, store.Batch{Events: [][]byte{data}})
	return err
}

func (h *Handler) loadRecord(ctx context.Context, id string) (*record, error) {
	if !protocol.IsSessionID(id) {
		return nil, store.ErrNotFound
	}
	stored, err := h.store.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	if s := h.sessions.get(id); s != nil {
		if rec := s.record.Load(); rec.version == stored.Version {
			return rec, nil
		}
	}
	return decodeRecord(stored)
}

// Close ends the connection that holds a session's listening stream, once it has
// written what was sent before. The session lives on, and the client may reconnect.
func (h *Handler) Close(ctx context.Context, sessionID string) error {
	if !protocol.IsSessionID(sessionID) {
		return store.ErrNotFound
	}
	_, err := h.store.Append(ctx, store.StreamID{Session: sessionID}, store.Batch{Disconnect: h.options.Retry})
	return err
}

// Terminate ends a session: its calls are cancelled, its streams closed and its
// stored data removed. An unknown session is [store.ErrNotFound].
func (h *Handler) Terminate(ctx context.Context, sessionID string) error {
	if _, err := h.loadRecord(ctx, sessionID); err != nil { // one of another version is left as it is
		return err
	}
	return h.end(ctx, sessionID, backend.EndTerminated)
}

// Delete is [Handler.Terminate] on behalf of a client, and so only for the
// session's owner. It is the terminator to give to package deletes.
func (h *Handler) Delete(r *http.Request, sessionID string) error {
	if !protocol.IsSessionID(sessionID) {
		return store.ErrNotFound
	}
	ctx := context.WithoutCancel(r.Context()) // a client that is leaving need not wait for the answer
	stored, err := h.store.Touch(ctx, sessionID, h.owner(r))
	if err == nil {
		_, err = decodeRecord(stored) // a record of another version is left as it is
	}
	if err != nil {
		return err
	}
	return h.end(ctx, sessionID, backend.EndDeleted)
}

// Broadcast sends a notification to every client that should get it, on all
// replicas, and waits for none of them. Params are a JSON object or nil.
//
// Sessions get it whether or not they are connected, except that
// notifications/resources/updated goes only to subscribers of its URI or of one above it, and
// notifications/message spares those whose log level is higher. A
// subscriptions/listen stream gets what its acknowledged filter names.
func (h *Handler) Broadcast(ctx context.Context, method string, params json.RawMessage) error {
	message, err := jsonrpc.Request(nil, method, params)
	if err != nil {
		return fmt.Errorf("ssehandler: %w", err)
	}
	n := newNotification(message)
	h.subscriptions.deliver(n) // these need no store, so an outage does not keep them waiting
	if err := h.store.Publish(ctx, append([]byte(h.replica+" "), message...)); err != nil {
		return err
	}
	if !h.offer.Sessions {
		return nil
	}
	return h.store.AppendAll(ctx, message, n.isFor)
}

// receiveBroadcast takes what Broadcast has published: a replica's name, a space and the message.
func (h *Handler) receiveBroadcast(data []byte) {
	if replica, message, _ := bytes.Cut(data, []byte(" ")); string(replica) != h.replica {
		h.subscriptions.deliver(newNotification(message))
	}
}

// notification is a broadcast, with the members that decide who gets it.
type notification struct {
	method     string
	params     []byte
	uri, level string
}

func newNotification(message []byte) *notification {
	params := jsonrpc.Member(message, "params")
	return &notification{
		method: jsonrpc.StringMember(message, "method"), params: params,
		uri: jsonrpc.StringMember(params, "uri"), level: jsonrpc.StringMember(params, "level"),
	}
}

// In rising order of severity.
var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

func (n *notification) isFor(stored store.Session) bool {
	if n.method != protocol.MethodResourceUpdated && n.method != protocol.MethodLog {
		return true
	}
	rec, err := decodeRecord(stored)
	if err != nil {
		return false
	}
	if n.method == protocol.MethodLog {
		return slices.Index(logLevels, n.level) >= slices.Index(logLevels, rec.LogLevel)
	}
	return n.updatesAny(rec.Subscriptions)
}

func (n *notification) updatesAny(subscriptions []string) bool {
	return slices.ContainsFunc(subscriptions, func(uri string) bool { return protocol.Covers(uri, n.uri) })
}
