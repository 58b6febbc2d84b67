package sqlite_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/sqlite"
)

func TestAPathIsAFileName(t *testing.T) {
	t.Chdir(t.TempDir())
	name := "facturación 100%41 #1.db"
	if runtime.GOOS != "windows" {
		name += "?mode=memory"
	}
	for version := range int64(2) {
		store, err := sqlite.Open(t.Context(), name)
		require.NoError(t, err)
		applied, err := store.Commit(t.Context(), []driver.Write{{Records: []driver.Record{{Key: "k", Version: version}}}})
		require.NoError(t, err)
		require.NoError(t, applied[0].Err, "it holds what was written before it was closed")
		require.NoError(t, store.Close())
	}
	files, err := os.ReadDir(".")
	require.NoError(t, err)
	require.Len(t, files, 1)
	require.Equal(t, name, files[0].Name())
	if info, err := files[0].Info(); runtime.GOOS != "windows" {
		require.NoError(t, err)
		require.EqualValues(t, 0o600, info.Mode().Perm())
	}
}

func TestEveryConnectionFlushesItsCommits(t *testing.T) {
	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "folio.db"))
	require.NoError(t, err)
	defer store.Close()
	store.DB().SetMaxIdleConns(0)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2"} {
		var got string
		require.NoError(t, store.DB().QueryRow("PRAGMA "+pragma).Scan(&got))
		require.Equal(t, want, got)
	}
}

func TestWhatIsNotADatabaseIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	document, text := filepath.Join(dir, "pedido-1042.json"), `{"total": 100}`
	require.NoError(t, os.WriteFile(document, []byte(text), 0o600))
	for path, cause := range map[string]string{
		document:                       "pedido-1042.json: bunstore: file is not a database",
		dir:                            "is a directory",
		filepath.Join(dir, "no", "db"): filepath.Join("no", "db"),
		"":                             "must name a file",
		":memory:":                     "must name a file",
		"file:folio.db?cache=shared":   "must name a file",
		"redis://user:secret@host":     "must name a file",
	} {
		_, err := sqlite.Open(t.Context(), path)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "secret")
	}
	after, err := os.ReadFile(document)
	require.NoError(t, err)
	require.Equal(t, text, string(after))
}
