package tracing

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATokenInAQueryNeverReachesASpan(t *testing.T) {
	for _, r := range []redactor{{}, {reveal: true}} {
		assert.Equal(t, "tenant=blue&access_token=REDACTED&Token=REDACTED", r.query("tenant=blue&access_token=secret&Token=secret"))
	}
}
