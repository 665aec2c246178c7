//go:build linux

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

// progress makes calls that each send n events, one call at a time.
func progress(n int) func(*run) (func(time.Duration) error, error) {
	return func(r *run) (func(time.Duration) error, error) {
		c, err := r.dial()
		if err != nil {
			return nil, err
		}
		session, err := c.openSession()
		if err != nil {
			return nil, err
		}
		return func(time.Duration) error { return r.count(c, session, n) }, r.count(c, session, 5000)
	}
}

func (r *run) count(c *conn, session []string, n int) error {
	began := time.Now()
	resp, err := c.send(request("POST", "/mcp", session, toolCall("count", fmt.Sprintf(`{"n":%d}`, n), `{"progressToken":"p"}`)))
	if err != nil {
		return err
	}
	stream := events{bufio.NewReaderSize(resp.Body, 64<<10)}
	for got, last := 0, 0; ; got++ {
		data, err := stream.next()
		if err != nil {
			return err
		}
		_, rest, isProgress := bytes.Cut(data, []byte(`"progress":`))
		if !isProgress {
			r.operations, r.lost, r.latencies = r.operations+got, r.lost+n-got, append(r.latencies, time.Since(began))
			err := checkReply(data, countedText)
			_, unread := io.Copy(io.Discard, stream)
			return errors.Join(err, unread)
		}
		step, err := strconv.Atoi(string(rest[:max(bytes.IndexAny(rest, ",}"), 0)]))
		if err != nil || step <= last || step > n || !bytes.Contains(data, []byte(progressMessage)) {
			return fmt.Errorf("after step %d, a wrong event: %q", last, data)
		}
		last = step
	}
}
