package bunstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

func TestUnsafeSessionsAreRefused(t *testing.T) {
	for _, c := range []struct {
		kind              testdb.Kind
		parameters, cause string
	}{
		{testdb.SQLite, "_pragma=synchronous(OFF)", "synchronous = OFF"},
		{testdb.SQLite, "_pragma=journal_mode(OFF)", "journal_mode = off"},
		{testdb.SQLite, "_pragma=journal_mode(MEMORY)", "journal_mode = memory"},
		{testdb.SQLite, "_pragma=encoding('UTF-16le')", "encoding is UTF-16le"},
		{testdb.Postgres, "standard_conforming_strings=off", "standard_conforming_strings"},
		{testdb.Postgres, "client_encoding=LATIN1", "client_encoding"},
		{testdb.MySQL, "autocommit=0", "autocommit = OFF"},
		{testdb.MySQL, "unique_checks=0", "unique_checks = OFF"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			_, err := bunstore.New(t.Context(), plainDB(t, with(testdb.URL(t, c.kind), c.parameters), 1))
			require.ErrorContains(t, err, c.cause)
		})
	}
	t.Run("a database in memory", func(t *testing.T) {
		_, err := bunstore.New(t.Context(), plainDB(t, ":memory:", 1))
		require.ErrorContains(t, err, "package memory for tests")
	})
	t.Run("dirty reads", func(t *testing.T) {
		db := plainDB(t, testdb.URL(t, testdb.MySQL), 1)
		run(t, db, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
		_, err := bunstore.New(t.Context(), db)
		require.ErrorContains(t, err, "READ-UNCOMMITTED")
	})
}

func TestTablesThatACrashWouldDamageAreRefused(t *testing.T) {
	each(t, servers, func(t *testing.T, kind testdb.Kind, location string) {
		change := map[testdb.Kind]string{testdb.Postgres: "SET UNLOGGED", testdb.MySQL: "ENGINE = MyISAM"}[kind]
		run(t, open(t, location).DB(), "ALTER TABLE folio_journal "+change)
		_, err := testdb.Open(t.Context(), location)
		require.ErrorContains(t, err, "the table folio_journal")
	})
}

func TestSQLiteCommitsAreFlushedWhateverTheDSNSays(t *testing.T) {
	db := plainDB(t, with(testdb.URL(t, testdb.SQLite), "_pragma=synchronous(NORMAL)"), 1)
	store := newStore(t, db)
	run(t, db, "PRAGMA synchronous = NORMAL")
	commit(t, store, creation(1, "a"))
	require.Equal(t, []int{2}, column[int](t, db, "PRAGMA synchronous"))
	require.Equal(t, []string{"wal"}, column[string](t, db, "PRAGMA journal_mode"))

	run(t, db, "PRAGMA synchronous = OFF")
	_, err := store.Tx(begin(t, db, nil)).Records(t.Context(), []string{"k"})
	require.ErrorContains(t, err, "synchronous = OFF")
}

func TestAPostgresTransactionThatHoldsARunIsFlushed(t *testing.T) {
	for setting, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		db := plainDB(t, with(testdb.URL(t, testdb.Postgres), "synchronous_commit="+setting), 1)
		store, tx := newStore(t, db), begin(t, db, nil)
		commit(t, store.Tx(tx), creation(1, "a"))
		require.Equal(t, []string{want}, column[string](t, tx, "SHOW synchronous_commit"))
		require.Equal(t, []string{"on"}, column[string](t, tx, "SHOW enable_seqscan"), "the function's settings stay inside it")
		require.NoError(t, tx.Commit())
		require.Equal(t, []string{setting}, column[string](t, db, "SHOW synchronous_commit"))
	}
}
