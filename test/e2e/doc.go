// Package e2e tests this module's programs as separate processes: alone, and as
// replicas that share a real Redis server with no sticky routing. It has only tests.
package e2e
