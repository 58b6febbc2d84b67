package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// mutant is Folio with one protection taken out, and the rule that must then fail.
type mutant struct {
	name           string
	file, old, new string
	breaks         string
}

var mutants = []mutant{
	{
		// Every write counts as the current owner's, and goes at the journal's end.
		name: "fencing", file: "stores/internal/rules/state.go",
		old:    "	run := s.Runs[w.ID]\n	switch {\n",
		new:    "	run := s.Runs[w.ID]\n	if run != nil && w.Create == nil && run.Epoch != w.Epoch {\n		w.Length = run.Length\n		return false\n	}\n	switch {\n",
		breaks: duplicated,
	},
	{
		// A resumed step gets the input that the code computes now.
		name: "input freezing", file: "saga/operation.go",
		old: "t.code.freeze(t.step.Input)", new: "t.code.freeze(t.Input)",
		breaks: changedBytes,
	},
	{
		// An unknown attempt is repeated however old its key is.
		name: "the key-lifetime rule", file: "saga/internal/journal/move.go",
		old: "case s.expired(m.Now):", new: "case false:",
		breaks: duplicated,
	},
	{
		// A lost reply counts as an attempt that did nothing.
		name: "unknown outcomes", file: "saga/internal/journal/move.go",
		old: "f.Kind == KindDuplicate):\n\t\treturn true", new: "f.Kind == KindDuplicate):\n\t\treturn false",
		breaks: blindUndo,
	},
}

// patched returns the mutant's file, and its text with the protection out.
func (m mutant) patched(t *testing.T) (path, text string) {
	path, err := filepath.Abs(filepath.Join("..", "..", m.file))
	require.NoError(t, err)
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), m.old), "%s has changed: bring the mutant without %s up to date", m.file, m.name)
	return path, strings.Replace(string(source), m.old, m.new, 1)
}

func (m mutant) build(t *testing.T) string {
	dir := t.TempDir()
	program, patch, overlay := filepath.Join(dir, "worker.exe"), filepath.Join(dir, "patch.go"), filepath.Join(dir, "overlay.json")
	path, text := m.patched(t)
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: patch}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(patch, []byte(text), 0o600))
	require.NoError(t, os.WriteFile(overlay, replace, 0o600))
	output, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

func TestTheCheckerFailsWithout(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			m.patched(t)
			if onlyIfLong(t); !canFreeze && m.name == "fencing" {
				t.Skip("only a frozen worker comes back")
			}
			program := m.build(t)
			// A fault has to land in the right window, so one trial may not do.
			for seed := range uint64(8) {
				trial := shortTrial(filepath.Join(t.TempDir(), "chaos.db"))
				trial.program, trial.seed, trial.operations, trial.duration, trial.patience = program, seed+1, 1000, 10*time.Second, 30*time.Second
				if len(play(t, trial).violations[m.breaks]) > 0 {
					return
				}
			}
			t.Fatalf("no trial found %s", m.breaks)
		})
	}
}
