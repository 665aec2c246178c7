package deletes_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/mcpsse/mcpsse/deletes"
)

func Example() {
	var owners sync.Map // session id to user
	owners.Store("abc", "ann")

	ends, err := deletes.New(func(r *http.Request, sessionID string) error {
		user, _, _ := r.BasicAuth() // verified by an earlier middleware
		if !owners.CompareAndDelete(sessionID, user) {
			return deletes.ErrNotFound
		}
		return nil
	}, deletes.Options{})
	if err != nil {
		log.Fatal(err)
	}
	handler := ends(http.NotFoundHandler())

	for _, user := range []string{"bob", "ann", "ann"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodDelete, "/mcp", nil)
		r.Header.Set("Mcp-Session-Id", "abc")
		r.SetBasicAuth(user, "")
		handler.ServeHTTP(w, r)
		fmt.Println(user, w.Code)
	}
	// Output:
	// bob 404
	// ann 204
	// ann 404
}
