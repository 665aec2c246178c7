//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpsse/mcpsse/internal/redistest"
)

// runLimit ends a run that hangs, by ending its server.
const runLimit = time.Minute

// run is one scenario against one server process.
type run struct {
	addr    string
	control *conn
	redis   *redis.Client // nil unless the server uses one
	dialing sync.Mutex
	conns   []*conn // guarded by dialing

	before, after snapshot
	operations    int
	lost          int
	latencies     []time.Duration
	elapsed       time.Duration
}

func measure(s settings, sc scenario, server string) (result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	defer cancel()
	r := &run{}
	args := []string{"-serve", server, "-profile", s.profile}
	if server == serverRedis {
		addr, stop, err := startRedis()
		if err != nil {
			return result{}, err
		}
		defer stop()
		r.redis = redis.NewClient(&redis.Options{Addr: addr})
		defer r.redis.Close() //nolint:errcheck // the server is about to be killed
		args = append(args, "-redis-at", addr)
	}
	stop, err := r.startServer(ctx, append(args, sc.kind))
	if err != nil {
		return result{}, err
	}
	defer stop()
	if r.control, err = r.dial(); err != nil {
		return result{}, err
	}
	if err := sc.load(r); err != nil {
		return result{}, err
	}
	return r.result(sc, server), nil
}

func startRedis() (addr string, stop func(), err error) {
	program, err := redistest.Program()
	if err != nil {
		return "", nil, err
	}
	server, err := redistest.Launch(program, os.TempDir()) // it writes nothing
	if err != nil {
		return "", nil, err
	}
	return server.Addr, server.Kill, nil
}

// startServer runs this program as the server, which ends when its input does.
func (r *run) startServer(ctx context.Context, args []string) (stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() {
		_ = stdin.Close()
		_ = cmd.Wait() // a failure has shown in the run
		for _, c := range r.conns {
			c.close()
		}
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		stop()
		return nil, fmt.Errorf("the server did not start: %w", err)
	}
	r.addr = strings.TrimSpace(line)
	return stop, nil
}

// snapshot asks the server what it has used. To settle is to collect garbage and return free memory first.
func (r *run) snapshot(query string) (s snapshot, err error) {
	_, body, err := r.control.roundTrip(request("GET", "/stats?"+query, nil, ""))
	if err != nil {
		return s, err
	}
	if err := json.Unmarshal(body, &s); err != nil || r.redis == nil {
		return s, err
	}
	info := r.redis.InfoMap(context.Background(), "cpu")
	for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
		seconds, err := strconv.ParseFloat(info.Item("CPU", field), 64)
		if err != nil {
			return s, fmt.Errorf("reading Redis's CPU time: %w", err)
		}
		s.redisCPU += time.Duration(seconds * float64(time.Second))
	}
	return s, nil
}

// measured runs the part of a scenario that counts. Both snapshots settle if memory is of interest.
func (r *run) measured(memory bool, load func() error) (err error) {
	r.operations, r.latencies = 0, nil // those were the warm-up's
	query := "settle=" + strconv.FormatBool(memory)
	if r.before, err = r.snapshot(query + "&begin=true"); err != nil {
		return err
	}
	began := time.Now()
	if err := load(); err != nil {
		return err
	}
	r.elapsed = time.Since(began)
	r.after, err = r.snapshot(query)
	return err
}

func (r *run) result(sc scenario, server string) result {
	per := func(total float64) float64 { return total / float64(r.operations) }
	microseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	slices.Sort(r.latencies)
	res := result{
		Scenario: sc.name, Server: server,
		CPU:        per(microseconds(r.after.CPU - r.before.CPU)),
		RedisCPU:   per(microseconds(r.after.redisCPU - r.before.redisCPU)),
		Allocs:     per(float64(r.after.Allocs - r.before.Allocs)),
		AllocBytes: per(float64(r.after.AllocBytes - r.before.AllocBytes)),
		PerSecond:  float64(r.operations) / r.elapsed.Seconds(),
		P50:        microseconds(r.latencies[len(r.latencies)/2]),
		P99:        microseconds(r.latencies[len(r.latencies)*99/100]),
		Lost:       r.lost,
	}
	if sc.kind == kindIdle {
		res.RSS = per(float64(r.after.RSS - r.before.RSS))
		res.Goroutines = per(float64(r.after.Goroutines - r.before.Goroutines))
	}
	return res
}
