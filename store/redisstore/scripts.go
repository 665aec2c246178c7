package redisstore

import (
	"embed"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/store"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// Lua has no imports, so a script is its file behind those that it builds on.
var (
	sharedScript  = join("clock", "shared")
	createScript  = join("clock", "session", "create")
	loadScript    = join("clock", "session", "load")
	updateScript  = join("clock", "session", "update")
	deleteScript  = join("clock", "session", "delete")
	openScript    = join("clock", "session", "stream", "open")
	appendScript  = join("clock", "session", "stream", "append")
	claimScript   = join("clock", "session", "stream", "claim")
	sinceScript   = join("clock", "session", "stream", "since")
	releaseScript = join("clock", "session", "stream", "release")
)

func join(names ...string) *redis.Script {
	var source strings.Builder
	for _, name := range names {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // the files are embedded
		}
		source.Write(text)
	}
	return redis.NewScript(source.String())
}

// reply is what a script returned, read from left to right. Where the values are
// not the ones expected, they read as zero and err says so.
type reply struct {
	status string
	values []any // go-redis gives strings, integers and lists of these
	err    error
}

var statusErrors = map[string]error{
	"notfound": store.ErrNotFound,
	"expired":  store.ErrNotFound,
	"full":     store.ErrFull,
	"conflict": store.ErrConflict,
	"nostream": store.ErrNoStream,
	"settled":  store.ErrSettled,
	"ahead":    store.ErrAhead,
	"replaced": store.ErrReplaced,
}

func newReply(cmd *redis.Cmd) *reply {
	values, err := cmd.Slice()
	if err != nil {
		return failure(err)
	}
	r := &reply{values: values}
	if r.status = r.text(); r.status == "format" {
		r.err = fmt.Errorf("redisstore: %w: found version %q, and this release reads version 1", ErrFormat, r.text())
	} else if r.err == nil {
		r.err = statusErrors[r.status]
	}
	return r
}

func failure(err error) *reply { return &reply{err: fmt.Errorf("redisstore: %w", err)} }

func next[T string | int64 | []any](r *reply) (value T) {
	ok := len(r.values) > 0
	if ok {
		value, ok = r.values[0].(T)
		r.values = r.values[1:]
	}
	if !ok && r.err == nil {
		r.err = fmt.Errorf("redisstore: the stored data is damaged: a %T is missing", value)
	}
	return value
}

func (r *reply) text() string            { return next[string](r) }
func (r *reply) number() uint64          { return uint64(next[int64](r)) }
func (r *reply) flag() bool              { return next[int64](r) != 0 }
func (r *reply) duration() time.Duration { return time.Duration(next[int64](r)) * time.Millisecond }

// each reads a list, one item with every call of read.
func (r *reply) each(read func(item *reply)) {
	list := &reply{values: next[[]any](r)}
	for len(list.values) > 0 && r.err == nil {
		read(list)
		r.err = list.err
	}
}

func (r *reply) texts() (texts []string) {
	r.each(func(item *reply) { texts = append(texts, item.text()) })
	return texts
}

// milliseconds rounds up, so that a positive duration stays one.
func milliseconds(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}
