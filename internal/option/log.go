package option

import (
	"errors"
	"time"
)

// StreamLimits resolves the two options that every store has.
func StreamLimits(maxStreamBytes *int, retention *time.Duration) error {
	return errors.Join(
		Positive("MaxStreamBytes", maxStreamBytes, 8<<20),
		Positive("Retention", retention, 5*time.Minute),
	)
}
