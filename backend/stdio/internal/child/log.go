package child

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"

	"golang.org/x/time/rate"
)

const (
	logLineBytes      = 4096
	logLinesPerSecond = 100
	logBurst          = 1000
	tailBytes         = 2048
)

// outputLog logs what a child prints besides its messages. Past a rate it drops
// lines, so that a flood neither fills the log nor holds the child up.
type outputLog struct {
	logger  *slog.Logger
	limiter *rate.Limiter

	mu      sync.Mutex // guards the rest
	tail    []byte
	dropped int
}

func newOutputLog(logger *slog.Logger) *outputLog {
	return &outputLog{logger: logger, limiter: rate.NewLimiter(logLinesPerSecond, logBurst)}
}

// readFrom logs stderr until it ends. A long line is logged in pieces.
func (l *outputLog) readFrom(stderr io.Reader) {
	reader := bufio.NewReaderSize(stderr, logLineBytes)
	for {
		line, err := reader.ReadSlice('\n')
		l.add("stderr", line)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

func (l *outputLog) add(stream string, line []byte) {
	if line = bytes.TrimRight(line[:min(len(line), logLineBytes)], "\r\n"); len(line) == 0 {
		return
	}
	allowed := l.limiter.Allow()
	l.mu.Lock()
	if l.tail = append(append(l.tail, line...), '\n'); len(l.tail) > 2*tailBytes {
		l.tail = append(l.tail[:0], l.tail[len(l.tail)-tailBytes:]...)
	}
	if !allowed {
		l.dropped++
	}
	l.mu.Unlock()
	if allowed {
		l.logger.Info("stdio: output of a child", "stream", stream, "line", string(line))
	}
}

func (l *outputLog) reportDropped() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped > 0 {
		l.logger.Warn("stdio: a child printed too fast, so lines were left out of the log", "lines", l.dropped)
	}
}

func (l *outputLog) last() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(l.tail[max(0, len(l.tail)-tailBytes):]), ""))
}
