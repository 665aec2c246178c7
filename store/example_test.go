package store_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/mcpsse/mcpsse/store"
)

// A client that saw the first event of a stream comes back with its id, and gets the rest.
func Example() {
	ctx := context.Background()
	memory, err := store.NewMemory(store.MemoryOptions{})
	if err != nil {
		log.Fatal(err)
	}
	session := store.Session{ID: "session_demo_1700000000000_5f3a", TTL: time.Hour}
	if err := memory.Create(ctx, session, 100); err != nil {
		log.Fatal(err)
	}
	batch := store.Batch{Events: [][]byte{[]byte("one"), []byte("two"), []byte("three")}}
	if _, err := memory.Append(ctx, store.StreamID{Session: session.ID}, batch); err != nil {
		log.Fatal(err)
	}

	last, err := store.ParseEventID("session_demo_1700000000000_5f3a_1")
	if err != nil {
		log.Fatal(err)
	}
	hold, err := memory.Claim(ctx, last.Stream, store.Claim{Resume: true, After: last.Seq, TTL: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	page, err := memory.Since(ctx, hold.Cursor)
	if err != nil {
		log.Fatal(err)
	}
	for _, event := range page.Events {
		fmt.Println(store.EventID{Stream: last.Stream, Seq: event.Seq}, string(event.Data))
	}
	// Output:
	// session_demo_1700000000000_5f3a_2 two
	// session_demo_1700000000000_5f3a_3 three
}
