// Package replicas tests replicas as separate processes that share a real Redis
// server, with no sticky routing. It has only tests.
package replicas
