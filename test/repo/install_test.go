package repo

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProgramLinksOnlyWhatItsPiecesNeed(t *testing.T) {
	t.Parallel()
	const sdk, redis, otel = "github.com/modelcontextprotocol/", "github.com/redis/", "go.opentelemetry.io/"
	linked := list(t, `{{.ImportPath}} {{join .Deps " "}}`, "./origin", "./headers", "./deletes", "./ssehandler", "./middleware")
	require.Contains(t, linked["origin"], "github.com/rs/cors")
	for pkg, deps := range linked {
		unwanted := "^(" + sdk + "|" + redis + "|" + otel + ")"
		if pkg == "middleware" {
			unwanted = "^(" + sdk + "|" + redis + "|" + otel + "otel/sdk)"
		}
		for _, dep := range deps {
			assert.NotRegexp(t, unwanted, dep, pkg)
		}
	}
}

// With either directive, go install refuses a package at a version.
func TestGoModHasNoReplaceOrExclude(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join(root, "go.mod"))
	require.NoError(t, err)
	assert.Empty(t, regexp.MustCompile(`(?m)^\s*(replace|exclude)\b`).FindAllString(string(text), -1))
}

func TestEveryPublicPackageHasAnExample(t *testing.T) {
	t.Parallel()
	example := regexp.MustCompile(`(?m)^func Example\w*\(\)`)
	for pkg := range mayImport {
		files, _ := filepath.Glob(filepath.Join(root, pkg, "*_test.go")) // the pattern is valid
		found := false
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			found = found || example.Match(text)
		}
		assert.True(t, found, pkg)
	}
}
