// Package repo holds the tests of the repository's own rules. It has only tests.
package repo
