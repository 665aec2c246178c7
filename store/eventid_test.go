package store

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sessionID = "session_mcp_1700000000000_0123456789abcdef0123456789abcdef"

var goodEventIDs = map[string]EventID{
	sessionID + "_0":                                 {StreamID{sessionID, ""}, 0},
	sessionID + "_10":                                {StreamID{sessionID, ""}, 10},
	sessionID + "_18446744073709551615":              {StreamID{sessionID, ""}, math.MaxUint64},
	sessionID + "~Call-7_3":                          {StreamID{sessionID, "Call-7"}, 3},
	sessionID + "~1_2":                               {StreamID{sessionID, "1"}, 2},
	sessionID + "~" + strings.Repeat("n", 64) + "_1": {StreamID{sessionID, strings.Repeat("n", 64)}, 1},
}

var badEventIDs = map[string]string{
	"empty":                  "",
	"a number alone":         "7",
	"no session":             "_7",
	"a foreign session":      "abc_7",
	"a session alone":        sessionID,
	"a short session":        "session_mcp_1700000000000_7",
	"no number":              sessionID + "_",
	"two numbers":            sessionID + "_1_2",
	"a leading zero":         sessionID + "_01",
	"a plus sign":            sessionID + "_+1",
	"a minus sign":           sessionID + "_-1",
	"hexadecimal":            sessionID + "_0x1",
	"other digits":           sessionID + "_١",
	"an overflow":            sessionID + "_18446744073709551616",
	"a leading space":        " " + sessionID + "_1",
	"a trailing line break":  sessionID + "_1\n",
	"an empty name":          sessionID + "~_1",
	"a name without number":  sessionID + "~a",
	"two names":              sessionID + "~a~b_1",
	"an underscore in name":  sessionID + "~a_b_1",
	"a key's syntax in name": sessionID + "~{a}:b_1",
	"a long name":            sessionID + "~" + strings.Repeat("n", 65) + "_1",
}

func TestEventIDRoundTrips(t *testing.T) {
	for text, want := range goodEventIDs {
		got, err := ParseEventID(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
		assert.Equal(t, text, want.String())
	}
}

func TestParseEventIDRefusesWithoutQuotingTheSecret(t *testing.T) {
	for name, text := range badEventIDs {
		t.Run(name, func(t *testing.T) {
			got, err := ParseEventID(text)
			require.ErrorContains(t, err, "<session id>_<n>")
			assert.NotContains(t, err.Error(), sessionID)
			assert.Zero(t, got)
		})
	}
}

func FuzzParseEventID(f *testing.F) {
	for text := range goodEventIDs {
		f.Add(text)
	}
	for _, text := range badEventIDs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := ParseEventID(text)
		if err != nil {
			require.Zero(t, id)
			return
		}
		require.Equal(t, text, id.String())
		require.Regexp(t, `^[A-Za-z0-9_~-]+$`, text, "an id must be safe in an SSE field and a storage key")
	})
}
