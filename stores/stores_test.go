package stores_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/stores"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

func TestOnlyOpenMakesAStore(t *testing.T) {
	for kind, dialect := range map[testdb.Kind]string{testdb.SQLite: "sqlite", testdb.Postgres: "pg", testdb.MySQL: "mysql"} {
		t.Run(string(kind), func(t *testing.T) {
			location, prefix := testdb.URL(t, kind), bunstore.TablePrefix("billing_")
			_, err := stores.OpenExisting(t.Context(), location, prefix)
			require.Error(t, err)
			require.NoFileExists(t, location)

			store, err := stores.Open(t.Context(), location, prefix)
			require.NoError(t, err)
			assert.Equal(t, dialect, store.DB().Dialect().Name().String())
			require.NoError(t, store.Close())

			_, err = stores.OpenExisting(t.Context(), location)
			require.ErrorContains(t, err, "the tables folio_* are missing")
			otherSpelling := strings.NewReplacer("postgres://", "PostgreSQL://", "mysql://", "MariaDB://").Replace(location)
			store, err = stores.OpenExisting(t.Context(), otherSpelling, prefix)
			require.NoError(t, err)
			require.NoError(t, store.Close())
		})
	}
}

func TestWhatWasMeantForAServerMakesNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, location := range []string{
		"shop:secret@tcp(db:3306)/shop", "shop:secret@unix(/run/mysqld.sock)/shop", "shop:secret@/shop", "shop:secret@db",
		"host=db user=shop", "dbname=shop password = secret", "postgres:/shop:secret@db/shop", "mysql:shop", "redis://shop:secret@db",
	} {
		_, err := stores.Open(t.Context(), location)
		require.ErrorContains(t, err, "must be "+stores.Usage, location)
		assert.NotContains(t, err.Error(), "secret")
	}
	files, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, files)

	for _, path := range []string{"postgres.db", "billing@acme.db", "year=2026.db"} {
		store, err := stores.Open(t.Context(), path)
		require.NoError(t, err)
		require.NoError(t, store.Close())
		assert.FileExists(t, path)
	}
}
