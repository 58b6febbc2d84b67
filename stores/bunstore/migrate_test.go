package bunstore_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

func statementsOf(script string) []string {
	return strings.Split(strings.ReplaceAll(script, "\r\n", "\n"), ";\n\n")
}

func runAll(t *testing.T, db *bun.DB, statements []string) {
	for _, statement := range statements {
		_, err := db.DB.ExecContext(t.Context(), statement)
		require.NoError(t, err, "%.200s", statement)
	}
}

// restoreVersion1 fills a database as the first release left it.
func restoreVersion1(t *testing.T, kind testdb.Kind, location string) *bun.DB {
	saved, err := os.ReadFile(fmt.Sprintf("../internal/upgrade/testdata/v1-%s.sql", kind))
	require.NoError(t, err)
	db := plainDB(t, location, 1)
	runAll(t, db, statementsOf(string(saved)))
	return db
}

// requireUpgraded reads what restoreVersion1 wrote, and writes to every table.
func requireUpgraded(t *testing.T, store *bunstore.Store) {
	require.Equal(t, []int{1, 2}, column[int](t, store.DB(), "SELECT version FROM folio_schema ORDER BY version"))
	sent := find(t, store, "pedido-sent")
	journal, err := store.Journal(t.Context(), sent.ID, 0)
	require.NoError(t, err)
	require.Len(t, journal, 4)
	require.EqualValues(t, 4, sent.Length)

	w := creation(1, "new")
	w.Run.Create.Labels, w.Records = []string{"a=b"}, []driver.Record{{Key: "new"}}
	w.Numbers = []saga.Number{{Sequence: column[string](t, store.DB(), "SELECT series FROM folio_counters WHERE last_number = 6")[0], Key: "new"}}
	require.NoError(t, commit(t, store, w).Err)
	require.Contains(t, column[int](t, store.DB(), "SELECT number FROM folio_numbers"), 7)
}

func TestEightProcessesUpgradeAtOnce(t *testing.T) {
	each(t, databases, func(t *testing.T, kind testdb.Kind, location string) {
		restoreVersion1(t, kind, location)
		succeed(t, spawn(t, 8, "take a number", location))
		requireNumbers(t, location, 8)
		requireUpgraded(t, open(t, location, bunstore.NoMigration()))
	})
}

func TestOthersFinishTheUpgradeOfAKilledProcess(t *testing.T) {
	each(t, databases, func(t *testing.T, kind testdb.Kind, location string) {
		restoreVersion1(t, kind, location)
		victim := spawn(t, 1, "hang while migrating", location)[0]
		victim.await(t, "hanging")
		others := spawn(t, 7, "take a number", location)
		victim.kill()
		succeed(t, others)
		requireNumbers(t, location, 7)
		requireUpgraded(t, open(t, location, bunstore.NoMigration()))
	})
}

// MySQL keeps each statement that ran, so a kill can leave any part of a script.
func TestMySQLResumesAfterEveryStatement(t *testing.T) {
	script, err := bunstore.Schema(dialect.MySQL)
	require.NoError(t, err)
	layout := func(t *testing.T, location string) (all []string) {
		db := open(t, location).DB()
		for _, table := range column[string](t, db, "SHOW TABLES") {
			var definition string
			require.NoError(t, db.QueryRow("SHOW CREATE TABLE "+table).Scan(&table, &definition))
			all = append(all, definition)
		}
		return append(all, column[string](t, db, "SELECT version FROM folio_schema ORDER BY version")...)
	}
	want, statements := layout(t, testdb.URL(t, testdb.MySQL)), statementsOf(script)
	for done := range statements {
		t.Run(fmt.Sprint(done+1), func(t *testing.T) {
			location := testdb.URL(t, testdb.MySQL)
			runAll(t, plainDB(t, location, 1), statements[:done+1])
			require.Equal(t, want, layout(t, location))
		})
	}
}

func TestThePrintedScriptReplacesAnUpgrade(t *testing.T) {
	each(t, databases, func(t *testing.T, kind testdb.Kind, location string) {
		db := restoreVersion1(t, kind, location)
		_, err := bunstore.New(t.Context(), db, bunstore.NoMigration())
		require.ErrorIs(t, err, bunstore.ErrOldSchema)
		require.ErrorContains(t, err, "are at version 1, this code needs 2, and migration is off: run the script from bunstore.SchemaFrom for version 1")
		require.Equal(t, []int{1}, column[int](t, db, "SELECT version FROM folio_schema"))

		script, err := bunstore.SchemaFrom(db.Dialect().Name(), 1)
		require.NoError(t, err)
		runAll(t, db, statementsOf(script))
		requireUpgraded(t, newStore(t, db, bunstore.NoMigration()))
	})
}

func TestOnlyAnEarlierVersionHasAScript(t *testing.T) {
	script, err := bunstore.SchemaFrom(dialect.PG, 2)
	require.NoError(t, err)
	require.Empty(t, script)
	for _, version := range []int{-1, 3} {
		_, err := bunstore.SchemaFrom(dialect.PG, version)
		require.ErrorContains(t, err, fmt.Sprint("no script from version ", version))
	}
}

func TestAnUpgradeThatFailsSaysSoAndIsTriedAgain(t *testing.T) {
	each(t, databases, func(t *testing.T, kind testdb.Kind, location string) {
		db := restoreVersion1(t, kind, location)
		run(t, db, "ALTER TABLE folio_records RENAME TO elsewhere")
		_, err := bunstore.New(t.Context(), db)
		require.ErrorContains(t, err, "upgrading the tables folio_* from version 1 to 2")
		require.ErrorContains(t, err, "folio_records")

		run(t, db, "ALTER TABLE elsewhere RENAME TO folio_records")
		requireUpgraded(t, newStore(t, db))
	})
}
