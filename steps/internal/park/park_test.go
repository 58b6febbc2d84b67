package park_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/steps/internal/park"
)

func TestEveryCodeIsExplainedAndInTheRunbook(t *testing.T) {
	source, err := os.ReadFile("park.go")
	require.NoError(t, err)
	runbook, err := os.ReadFile("../../../docs/runbook.md")
	require.NoError(t, err)

	ofTheEngine := []park.Code{park.BadStep, park.DestinationChanged, park.OutcomeUnknown}
	declared := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	assert.Equal(t, len(declared), len(park.Explanations)+len(ofTheEngine))
	for _, match := range declared {
		code := park.Code(match[1])
		assert.True(t, strings.Contains(string(runbook), "| `"+match[1]+"` |"), "the runbook has no row for %s", code)
		if !slices.Contains(ofTheEngine, code) {
			e := park.Explanations[code]
			assert.NotContains(t, []string{e.Title, e.Meaning, e.Advice}, "", code)
		}
	}
}
