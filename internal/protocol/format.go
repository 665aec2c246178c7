package protocol

import "errors"

// ErrFormat is behind every error for stored data of an unknown version. Unlike
// an outage, that does not pass by waiting.
var ErrFormat = errors.New("unknown storage format")
