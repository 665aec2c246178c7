package stream

import (
	"bytes"
	"context"
	"slices"

	"github.com/mcpsse/mcpsse/internal/jsonrpc"
	"github.com/mcpsse/mcpsse/store"
)

// owedCalls are the leases that the reader of a listening stream has seen, and whose responses it has not.
// If the store loses one, and the call's replica dies too, no one else knows that the client waits.
type owedCalls struct {
	leases     []store.Lease
	rolledBack bool // the store may have lost some of them
}

// update takes a page. Once the reader has caught up, it returns the leases that a rollback has taken.
// It returns them with every such page until rolledBack is cleared.
func (o *owedCalls) update(page *store.Page) (lost []store.Lease) {
	o.rolledBack = o.rolledBack || page.RolledBack
	if !o.rolledBack && !page.More {
		o.leases = page.Open
		return nil
	}
	for _, event := range page.Events {
		if len(o.leases) > 0 && isResponse(event.Data) {
			id := jsonrpc.Member(event.Data, "id")
			o.leases = slices.DeleteFunc(o.leases, func(lease store.Lease) bool {
				return slices.ContainsFunc(bytes.Split(lease.Note, []byte("\n")), func(owed []byte) bool { return bytes.Equal(owed, id) })
			})
		}
	}
	missing := slices.DeleteFunc(o.leases, func(known store.Lease) bool {
		return slices.ContainsFunc(page.Open, func(open store.Lease) bool { return open.ID == known.ID })
	})
	if o.leases = slices.Concat(missing, page.Open); page.More {
		return nil
	}
	return missing
}

// restoreLeases opens the leases that the store has lost. A live writer goes on under its lease, and any other lapses.
func (r *Reader) restoreLeases(ctx context.Context, page *store.Page) {
	for _, lease := range r.owed.update(page) {
		lease.Restore = true
		if _, err := r.config.Log.Open(ctx, r.cursor.Stream, lease); err != nil && !isGone(err) {
			r.session.HandleStoreError(err)
			page.Leases++ // so that the reader soon tries again
			return
		}
	}
	r.owed.rolledBack = r.owed.rolledBack && page.More
}
