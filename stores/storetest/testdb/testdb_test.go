package testdb_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/storetest/testdb"
)

func TestAURLOpensItsOwnStoreAndNoOther(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		_, err := db.Store.Commit(t.Context(), []driver.Write{{Records: []driver.Record{{Key: "k"}}}})
		require.NoError(t, err)
		again, err := testdb.Open(t.Context(), db.URL)
		require.NoError(t, err)
		defer again.Close()
		for version, store := range []saga.Store{testdb.New(t, db.Kind).Store, again} {
			records, err := store.Records(t.Context(), []string{"k"})
			require.NoError(t, err)
			require.EqualValues(t, version, records[0].Version)
		}
	}, testdb.SQLite, testdb.Postgres, testdb.MySQL)
}
