//go:build chaos && unix

package chaos

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpsse/mcpsse/internal/testkit/mcptest"
)

// fleet is three replicas, each a process.
type fleet struct {
	t       *testing.T
	config  replicaConfig
	http    *mcptest.Client
	started int

	mu   sync.Mutex
	live []*replica
}

type replica struct {
	*mcptest.Process
	name   string
	killed atomic.Bool
}

// selfClosing keeps a client from holding on to every response until the test ends.
type selfClosing struct{ testing.TB }

func (selfClosing) Cleanup(func()) {}

func startFleet(t *testing.T, config replicaConfig, logPath string) *fleet {
	config.Log = logPath
	f := &fleet{t: t, config: config, http: mcptest.NewClient(t, "")}
	f.http.T = selfClosing{t}
	for range 3 {
		f.add()
	}
	return f
}

func (f *fleet) add() {
	f.started++
	f.config.Name = fmt.Sprint("r", f.started)
	config, err := json.Marshal(f.config)
	require.NoError(f.t, err)
	self, err := os.Executable()
	require.NoError(f.t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), replicaVariable+"="+string(config))
	_, err = cmd.StdinPipe()
	require.NoError(f.t, err)
	r := &replica{Process: mcptest.Start(f.t, cmd), name: f.config.Name}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.live = append(f.live, r)
}

func (f *fleet) pick(random *rand.Rand) *replica {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.live[random.IntN(len(f.live))]
}

// replaceOne kills a replica, and starts another.
func (f *fleet) replaceOne(random *rand.Rand) {
	victim := f.pick(random)
	f.mu.Lock()
	f.live = slices.DeleteFunc(f.live, func(r *replica) bool { return r == victim })
	f.mu.Unlock()
	victim.killed.Store(true)
	victim.Kill()
	f.add()
}
