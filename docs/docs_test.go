// Package docs holds the manual, and the tests that keep it true.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func pages(t *testing.T) []string {
	all, err := filepath.Glob("*.md")
	require.NoError(t, err)
	return append(all, "../README.md")
}

// sources returns the text of the Go files under root that keep accepts.
func sources(t *testing.T, root string, keep func(path string) bool) string {
	var all strings.Builder
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") && !strings.Contains(path, "testdata") && keep(path) {
			all.WriteString(read(t, path))
		}
		return err
	}))
	return all.String()
}

func words(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEveryGoBlockComesFromCompiledCode(t *testing.T) {
	compiled := words(sources(t, "..", func(string) bool { return true }))
	for _, page := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
			if !strings.Contains(compiled, words(block[1])) {
				t.Errorf("%s has a block that is in no Go file:\n%s", page, block[1])
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	for _, page := range pages(t) {
		for _, target := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), target[1]))
			assert.NoError(t, err, page)
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := read(t, "../README.md")
	for _, page := range pages(t) {
		if page != "../README.md" && !strings.Contains(readme, "(docs/"+page+")") {
			t.Errorf("README.md does not link to %s", page)
		}
	}
}

func TestTheRunbookHasEveryAlert(t *testing.T) {
	runbook := read(t, "runbook.md")
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "prometheus/alerts.yml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		if !strings.Contains(runbook, "`"+alert[1]+"`") {
			t.Errorf("runbook.md does not explain %s", alert[1])
		}
	}
}
