package bunstore_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun/dialect"

	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

func TestThePrintedSchemaReplacesMigration(t *testing.T) {
	each(t, databases, func(t *testing.T, kind testdb.Kind, location string) {
		if kind == testdb.MySQL {
			location = with(location, "multiStatements=true")
		}
		db, prefix := plainDB(t, location, 1), bunstore.TablePrefix("billing_")
		_, err := bunstore.New(t.Context(), db, prefix, bunstore.NoMigration())
		require.ErrorContains(t, err, "the tables billing_* are missing and migration is off")

		script, err := bunstore.Schema(db.Dialect().Name(), prefix)
		require.NoError(t, err)
		require.NotContains(t, script, "folio_")
		run(t, db, script)
		require.NoError(t, commit(t, newStore(t, db, prefix, bunstore.NoMigration()), creation(1, "a")).Err)
	})
}

// Databases keep the schema that they were given, PostgreSQL's function with it.
func TestTheSchemaChangesOnlyWithItsVersion(t *testing.T) {
	sum := sha256.New()
	for _, name := range []dialect.Name{dialect.SQLite, dialect.PG, dialect.MySQL} {
		script, err := bunstore.Schema(name)
		require.NoError(t, err)
		require.True(t, strings.HasSuffix(script, "VALUES (1);\n"))
		fmt.Fprint(sum, script)
	}
	require.Equal(t, "c8729782d5a2b0fd", fmt.Sprintf("%.8x", sum.Sum(nil)))
}

func TestPrefixesKeepStoresApart(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		for _, prefix := range []string{"folio_", "folio_folio_", strings.Repeat("p", 40)} {
			store := open(t, location, bunstore.TablePrefix(prefix))
			require.NoError(t, commit(t, store, creation(1, "a")).Err)
			require.Error(t, commit(t, store, creation(1, "a")).Err)
		}
	})
}

func TestABadPrefixOrDialectIsRefused(t *testing.T) {
	for _, prefix := range []string{"", "Folio_", "1_", "a b", "a;", "app.folio_", strings.Repeat("p", 41)} {
		_, err := bunstore.Schema(dialect.PG, bunstore.TablePrefix(prefix))
		require.ErrorContains(t, err, "table prefix")
	}
	_, err := bunstore.Schema(dialect.MSSQL)
	require.ErrorContains(t, err, "mssql is not PostgreSQL, MySQL or SQLite")
}

func TestANewerSchemaIsRefused(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		run(t, open(t, location).DB(), "INSERT INTO folio_schema VALUES (2)")
		_, err := testdb.Open(t.Context(), location)
		require.ErrorContains(t, err, "the schema is at version 2, newer than version 1")
	})
}
