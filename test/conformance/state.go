package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// stateKey is a constant so that every replica accepts what another has signed.
// It guards nothing of value here; a real server's replicas would share a secret.
const stateKey = "mcpsse conformance fixture"

var errForeignState = &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "requestState is not one that this tool gave out: send it back unchanged"}

// stateFor returns the request state that goes with one round of a tool's questions.
func stateFor(tool string, round int) string {
	mac := hmac.New(sha256.New, []byte(stateKey))
	mac.Write(fmt.Appendf(nil, "%d %s", round, tool))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

// roundOf is the inverse of stateFor, for a tool that has so many rounds.
func roundOf(tool, state string, rounds int) (int, error) {
	for round := range rounds {
		if hmac.Equal([]byte(state), []byte(stateFor(tool, round))) {
			return round, nil
		}
	}
	return 0, errForeignState
}
