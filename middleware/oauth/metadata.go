package oauth

import (
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/rs/cors"
)

// metadata is the protected resource metadata of RFC 9728, and where it is.
type metadata struct {
	path, url string
	handler   http.Handler
}

func newMetadata(options *Options, resource *url.URL) metadata {
	path := "/.well-known/oauth-protected-resource"
	if resource.Path != "/" {
		path += resource.EscapedPath()
	}
	document, _ := json.Marshal(struct { // strings always encode
		Resource string   `json:"resource"`
		Issuers  []string `json:"authorization_servers"`
		Scopes   []string `json:"scopes_supported,omitempty"`
		Methods  []string `json:"bearer_methods_supported"`
	}{options.Resource, []string{options.Issuer}, options.ScopesSupported, []string{"header"}})

	serve := func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "use GET", http.StatusMethodNotAllowed)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document) // a client that has gone needs no answer
	}
	sharing := cors.New(cors.Options{AllowedMethods: []string{http.MethodGet, http.MethodHead}, AllowedHeaders: []string{"*"}})
	return metadata{path: path, url: resource.Scheme + "://" + resource.Host + path, handler: sharing.Handler(http.HandlerFunc(serve))}
}
