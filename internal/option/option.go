// Package option checks the fields of the public Options structs, so that all
// constructors treat zero and bad values alike.
package option

import (
	"cmp"
	"fmt"
	"log/slog"
)

// Positive gives a zero *value its default and refuses a negative one.
func Positive[T ~int | ~int64](name string, value *T, fallback T) error {
	if *value < 0 {
		return fmt.Errorf("option %s is %v: use a positive value, or zero for the default of %v", name, *value, fallback)
	}
	*value = cmp.Or(*value, fallback)
	return nil
}

// AtMost refuses a value above most.
func AtMost(name string, value, most int) error {
	if value > most {
		return fmt.Errorf("option %s is %d: the most is %d", name, value, most)
	}
	return nil
}

// Logger returns logger, or slog's default if it is nil.
func Logger(logger *slog.Logger) *slog.Logger {
	if logger == nil {
		return slog.Default()
	}
	return logger
}
