package oauth

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// keySet is the issuer's signing keys at one time. It never changes.
type keySet struct {
	keys      []jose.JSONWebKey
	published []json.RawMessage
}

// newKeySet leaves out the keys that it cannot use, as RFC 7517 asks.
func newKeySet(published []json.RawMessage) *keySet {
	set := &keySet{published: published}
	for _, text := range published {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && (key.Use == "" || key.Use == "sig") {
			set.keys = append(set.keys, key)
		}
	}
	return set
}

func (s *keySet) equal(other *keySet) bool {
	return slices.EqualFunc(s.published, other.published, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
}

func (s *keySet) has(id string) bool {
	return id != "" && slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })
}

// verifies reports whether one of the keys has signed the token. A token that names no key is tried with each.
func (s *keySet) verifies(token *jwt.JSONWebToken) bool {
	header := &token.Headers[0]
	return slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool {
		return (header.KeyID == "" || header.KeyID == key.KeyID) &&
			(key.Algorithm == "" || key.Algorithm == header.Algorithm) && token.Claims(key.Key) == nil
	})
}
