package upgrade

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/stores/storetest/testdb"
)

const (
	// release is the commit that was released with storage format 1.
	release = "659a3aa"
	root    = "../../.."
	module  = "github.com/folio/folio"
)

// checkOut copies paths of the release, or all of it, to a new folder.
func checkOut(t *testing.T, paths ...string) string {
	archive, err := exec.Command("git", append([]string{"-C", root, "archive", "--format=zip", release}, paths...)...).Output()
	if err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "git cannot read commit %s, so fetch the whole history: %v", release, err)
		t.Skipf("git cannot read commit %s: %v", release, err)
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, must(zip.NewReader(bytes.NewReader(archive), int64(len(archive))))))
	return dir
}

func goIn(t *testing.T, dir string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "go %s: %s", strings.Join(args, " "), out)
	return string(out)
}

func TestAReleasedProcessCommitsNothingOnceTheSchemaHasMoved(t *testing.T) {
	source, program := checkOut(t), filepath.Join(t.TempDir(), "oldprocess.exe")
	require.NoError(t, os.CopyFS(filepath.Join(source, "oldprocess"), os.DirFS("testdata/oldprocess")))
	goIn(t, source, "build", "-o", program, "./oldprocess")

	for _, kind := range databases {
		t.Run(string(kind), func(t *testing.T) {
			location := testdb.URL(t, kind)
			old := exec.CommandContext(t.Context(), program, location)
			old.Stderr = t.Output()
			in, out := must(old.StdinPipe()), bufio.NewScanner(must(old.StdoutPipe()))
			require.NoError(t, old.Start())
			t.Cleanup(func() { _ = old.Wait() })
			attempts := func() (failures map[string]string) {
				require.True(t, out.Scan())
				require.NoError(t, json.Unmarshal(out.Bytes(), &failures))
				require.NotEmpty(t, failures)
				return failures
			}
			for name, failure := range attempts() {
				require.Empty(t, failure, "%s before the upgrade", name)
			}
			require.True(t, out.Scan(), "it is ready")

			store := must(testdb.Open(t.Context(), location))
			defer store.Close()
			before := dump(t, store.DB())
			must(fmt.Fprintln(in))
			for name, failure := range attempts() {
				assert.Regexp(t, "(?i)column|function", failure, name)
			}
			assert.True(t, before == dump(t, store.DB()), "a row has changed")

			refusal, err := exec.CommandContext(t.Context(), program, location).CombinedOutput()
			require.Error(t, err)
			assert.Contains(t, string(refusal), "newer than version 1 of this code")
		})
	}
}

// They are built in a module of their own, as a user's copies would be.
func TestTheReleasedExamplesRunUnchanged(t *testing.T) {
	dir := checkOut(t, "examples/first", "examples/customstep", "examples/costarica")
	for _, name := range []string{"go.mod", "go.sum"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), must(os.ReadFile(filepath.Join(root, name))), 0o644))
	}
	goIn(t, dir, "mod", "edit", "-module=example.com/shop", "-require="+module+"@v0.0.0", "-replace="+module+"="+must(filepath.Abs(root)))

	assert.Contains(t, goIn(t, dir, "run", "./examples/first"), "pedido-1042 1 sent\nrequests: 2 invoices: 1\n")
	assert.Contains(t, goIn(t, dir, "run", "./examples/first"), "pedido-1042 1 sent\nrequests: 0 invoices: 0\n")
	// Their own tests run each program and check what it prints.
	goIn(t, dir, "test", "./examples/customstep", "./examples/costarica")
}
