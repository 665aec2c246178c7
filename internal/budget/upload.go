package budget

import (
	"context"
	"net/http"
)

// The lease of a body that may be large travels in the request's context,
// because any middleware may be the first to read that body.
type uploadKey struct{}

// Cover returns r with a lease for its body, which the caller must release. It
// returns r itself and nil if r has one already, or if its body is sure to be small.
func (b *Budget) Cover(r *http.Request) (*http.Request, *Lease) {
	small := 0 <= r.ContentLength && r.ContentLength <= Small && r.Header["Content-Encoding"] == nil
	if r.Method != http.MethodPost || small || b.UploadOf(r) != nil {
		return r, nil
	}
	upload := b.NewLease(Holder{})
	return r.WithContext(context.WithValue(r.Context(), uploadKey{}, upload)), upload
}

// UploadOf returns the lease that Cover has given r, or nil.
func (b *Budget) UploadOf(r *http.Request) *Lease {
	if upload, _ := r.Context().Value(uploadKey{}).(*Lease); upload != nil && upload.budget == b {
		return upload
	}
	return nil
}

// ReserveBody asks for room for size bytes of r's body, if r is under a budget.
func ReserveBody(r *http.Request, size int) error {
	upload, _ := r.Context().Value(uploadKey{}).(*Lease)
	if upload == nil || size <= Small {
		return nil
	}
	return upload.Reserve(r.Context(), upload.budget.identify(r), size)
}
