// Package e2e tests this module's programs as separate processes. It has only tests.
package e2e
