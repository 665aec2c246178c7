package mcptest

import (
	"flag"
	"strconv"
)

// SetParallel lets n parallel tests run at once, for a package whose tests wait for a clock and
// not for a core. Call it in TestMain. The command line is parsed later, and so overrides it.
func SetParallel(n int) {
	if err := flag.Set("test.parallel", strconv.Itoa(n)); err != nil {
		panic(err)
	}
}
