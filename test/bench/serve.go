//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
)

// The servers that are compared.
const (
	serverBare      = "bare"
	serverMCPSSE    = "mcpsse"
	serverAdapter   = "mcpsse+gosdk"
	serverOnMCPGo   = "mcpsse+mcpgo"
	serverGoSDK     = "gosdk"
	serverMCPGo     = "mcpgo"
	serverStdJSON   = "mcpsse+stdjson"
	serverTracing   = "mcpsse+tracing"
	serverRecording = "mcpsse+recording"
	serverPlugins   = "mcpsse+plugins"
	serverRedis     = "mcpsse+redis"
)

// What the tools of every server send.
const (
	announcement = "notifications/tools/list_changed"
	countedText  = "counted"
	// progressMessage brings a notification to 150 bytes.
	progressMessage = "working through a long list"
)

// subject is a server under test.
type subject struct {
	handler  http.Handler
	announce func() error // sends the announcement to every stream
}

func newSubject(s settings, kind string) (subject, error) {
	switch s.serve {
	case serverBare:
		return newBare(kind), nil
	case serverGoSDK:
		return newGoSDK(kind), nil
	case serverMCPGo:
		return newMCPGo(kind), nil
	case serverMCPSSE, serverAdapter, serverOnMCPGo, serverStdJSON, serverTracing, serverRecording, serverPlugins, serverRedis:
		return newMCPSSE(s)
	}
	return subject{}, fmt.Errorf("there is no server %q", s.serve)
}

// serve prints its address, and runs until its input ends.
func serve(s settings, kind string) error {
	subject, err := newSubject(s, kind)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with the process
		var err error
		switch r.URL.Path {
		case "/mcp":
			subject.handler.ServeHTTP(w, r)
		case "/announce":
			err = subject.announce()
		case "/stats":
			err = writeUse(w)
		case "/begin":
			err = errors.Join(writeSize(w, kind), startProfile(s.profile))
		case "/end":
			err = errors.Join(stopProfile(s.profile), writeSize(w, kind))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	fmt.Println(listener.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
