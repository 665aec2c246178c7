//go:build linux

// Command bench measures mcpsse beside bare net/http and the SDKs' own handlers.
//
// Each run starts one server as a process of its own on loopback, warms it up,
// and divides the CPU time that the server then uses by the operations that were
// checked. Runs of different servers alternate, and each figure is a median.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/mcpsse/mcpsse/internal/redistest"
)

type settings struct {
	runs                    int
	scenarios, servers      *regexp.Regexp
	growth, json            bool
	profile, serve, redisAt string
}

func main() {
	var s settings
	flag.IntVar(&s.runs, "runs", 5, "the runs of which each figure is the median")
	flag.Func("scenario", "only the scenarios whose whole name matches this `regexp`", wholeMatch(&s.scenarios))
	flag.Func("server", "only the servers whose whole name matches this `regexp`", wholeMatch(&s.servers))
	flag.BoolVar(&s.growth, "growth", true, "also measure at two sizes, one ten times the other")
	flag.BoolVar(&s.json, "json", false, "print one JSON object a line, not a table")
	flag.StringVar(&s.profile, "profile", "", "have each run write its server's CPU profile to this `file`, and its heap profile beside it")
	flag.StringVar(&s.serve, "serve", "", "used by the runs: be this `server`, for the scenario named by the argument")
	flag.StringVar(&s.redisAt, "redis-at", "", "used by the runs: the `address` of their Redis")
	flag.Parse()

	var err error
	if s.serve != "" {
		err = serve(s, flag.Arg(0))
	} else {
		err = compare(s)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func wholeMatch(into **regexp.Regexp) func(string) error {
	return func(expr string) (err error) {
		*into, err = regexp.Compile("^(?:" + expr + ")$")
		return err
	}
}

// selects also takes a name that is given as it is, since some hold a plus sign.
func selects(filter *regexp.Regexp, name string) bool {
	return filter == nil || filter.MatchString(name) || filter.String() == "^(?:"+name+")$"
}

func compare(s settings) error {
	if s.runs < 1 {
		return fmt.Errorf("-runs is %d: use 1 or more", s.runs)
	}
	_, noRedis := redistest.Program()
	if noRedis != nil {
		fmt.Fprintf(os.Stderr, "bench: leaving out %s: %v\n", serverRedis, noRedis)
	}
	began := time.Now()
	var results []result
	for _, sc := range scenarios {
		if !selects(s.scenarios, sc.name) || sc.growth && !s.growth {
			continue
		}
		var names []string
		for _, name := range sc.servers() {
			if selects(s.servers, name) && (name != serverRedis || noRedis == nil) {
				names = append(names, name)
			}
		}
		samples := make([][]result, len(names))
		for range s.runs {
			for i, name := range names {
				sample, err := measure(s, sc, name)
				if err != nil {
					return fmt.Errorf("%s on %s: %w", sc.name, name, err)
				}
				samples[i] = append(samples[i], sample)
			}
		}
		for _, runs := range samples {
			results = append(results, median(runs))
		}
		fmt.Fprintf(os.Stderr, "bench: %s done after %v\n", sc.name, time.Since(began).Round(time.Second))
	}
	if len(results) == 0 {
		return errors.New("-scenario and -server leave nothing to measure")
	}
	if s.json {
		return printJSON(os.Stdout, results)
	}
	return printTable(os.Stdout, results)
}
