package option

import (
	"errors"
	"math"
	"time"
)

// StreamLimits resolves the two options that bound one stream.
func StreamLimits(maxStreamBytes *int, retention *time.Duration) error {
	return errors.Join(
		Positive("MaxStreamBytes", maxStreamBytes, 8<<20),
		Positive("Retention", retention, 5*time.Minute),
	)
}

// SessionBytes resolves MaxSessionBytes. Its default grows with MaxStreamBytes,
// so that raising the bound of one stream is enough.
func SessionBytes(maxSessionBytes *int, maxStreamBytes int) error {
	const streams = 4
	return Positive("MaxSessionBytes", maxSessionBytes, max(32<<20, streams*min(maxStreamBytes, math.MaxInt/streams)))
}
