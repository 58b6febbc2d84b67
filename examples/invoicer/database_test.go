package main_test

import (
	"database/sql"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/stores"
	"github.com/folio/folio/stores/bunstore"
)

func TestLookingAtAnEarlierReleasesDatabaseDoesNotUpgradeIt(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	w.run("upgrade", "--db", w.db).exits(2)
	require.NoFileExists(t, w.db)

	saved, err := os.ReadFile("../../stores/internal/upgrade/testdata/v1-sqlite.sql")
	require.NoError(t, err)
	db, err := sql.Open("sqlite", w.db)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), "BEGIN; "+string(saved)+"; COMMIT")
	require.NoError(t, err)
	require.NoError(t, db.Close())

	numbers := w.run("audit", "--db", w.db).exits(0).auditLines()
	require.Len(t, numbers, 7)
	assert.Equal(t, auditLine{"invoices", 2, "pedido-sent", "sent"}, numbers[1])
	w.env = append(w.env, "FOLIO_CONSOLE_PASSWORD=a long enough password")
	assert.Contains(t, w.run("console", "--db", w.db, "--listen", "127.0.0.1:0").exits(2).stderr.String(), `run "invoicer upgrade"`)
	_, err = stores.OpenExisting(t.Context(), w.db)
	require.ErrorIs(t, err, bunstore.ErrOldSchema)

	for range 2 {
		w.run("upgrade", "--db", w.db).exits(0)
	}
	store, err := stores.OpenExisting(t.Context(), w.db)
	require.NoError(t, err)
	require.NoError(t, store.Close())
	assert.Equal(t, numbers, w.run("audit", "--db", w.db).exits(0).auditLines())
}
