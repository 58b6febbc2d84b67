package bunstore_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/storetest/testdb"
)

// With one connection, a bound store that took another would hang.
func TestARunCommitsOrRollsBackWithItsOrder(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		db := plainDB(t, location, 1)
		run(t, db, createInvoices)
		run(t, db, "CREATE TABLE orders (id VARCHAR(40))")
		store := newStore(t, db)
		issue, ctx := invoicing(store, nil), patient(t)
		engine := work(t, store, issue)
		place := func(id string) (bun.Tx, *saga.Handle[int64]) {
			tx := begin(t, db, nil)
			run(t, tx, "INSERT INTO orders VALUES (?)", id)
			handle, err := issue.Start(ctx, engine, id, saga.In(store.Tx(tx)))
			require.NoError(t, err)
			return tx, handle
		}

		tx, _ := place("abandoned")
		require.NoError(t, tx.Rollback())
		for range 2 { // the second time, the run exists
			tx, handle := place("1")
			require.NoError(t, tx.Commit())
			number, err := handle.Wait(ctx)
			require.NoError(t, err)
			require.EqualValues(t, 1, number)
		}
		_, err := issue.Get(ctx, engine, keys.Order("abandoned"))
		require.ErrorIs(t, err, saga.ErrNotFound)
		require.Equal(t, []string{"1", "1"}, column[string](t, db, "SELECT id FROM orders"))
		requireInvoices(t, db, 1)
	})
}

func TestNothingCanBeClaimedBeforeTheCommit(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		claim := func() []driver.StoredRun {
			claimed, err := store.Claim(patient(t), driver.Claim{Sagas: []string{"issue"}, Limit: 1, Lease: time.Hour})
			require.NoError(t, err)
			return claimed.Runs
		}
		tx, w := begin(t, store.DB(), nil), creation(1, "a")
		w.Run.Lease, w.Run.Status = 0, &driver.Status{State: saga.Waiting, Due: time.Unix(1, 0)}
		require.NoError(t, commit(t, store.Tx(tx), w).Err)
		require.Empty(t, claim())
		require.NoError(t, tx.Commit())
		require.Len(t, claim(), 1)
	})
}

func TestAClaimPassesOverLockedRuns(t *testing.T) {
	each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		for i, key := range []string{"locked", "free"} {
			w := creation(byte(i+1), key)
			w.Run.Lease, w.Run.Status = 0, &driver.Status{State: saga.Waiting, Due: time.Unix(int64(i+1), 0)}
			require.NoError(t, commit(t, store, w).Err)
		}
		commit(t, store.Tx(begin(t, store.DB(), nil)), driver.Write{Wake: []saga.RunID{{1}}})
		claimed, err := store.Claim(patient(t), driver.Claim{Sagas: []string{"issue"}, Limit: 1, Lease: time.Hour})
		require.NoError(t, err)
		require.Len(t, claimed.Runs, 1)
		require.Equal(t, "free", claimed.Runs[0].Key)
	})
}

func TestARefusedWriteLeavesTheTransactionUsable(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		run(t, store.DB(), createInvoices)
		commit(t, store, driver.Write{Records: []driver.Record{{Key: "taken"}}})
		commit(t, store, creation(1, "a"))

		tx := begin(t, store.DB(), nil)
		run(t, tx, "INSERT INTO invoices VALUES ('before', 1)")
		require.ErrorIs(t, commit(t, store.Tx(tx), creation(2, "a")).Err, driver.ErrStale)
		half := creation(3, "b")
		half.Records = []driver.Record{{Key: "taken"}}
		require.ErrorIs(t, commit(t, store.Tx(tx), half).Err, driver.ErrContended)
		run(t, tx, "INSERT INTO invoices VALUES ('after', 2)")
		require.NoError(t, tx.Commit())

		requireInvoices(t, store.DB(), 2)
		require.Zero(t, find(t, store, "b"))
	})
}

func TestATransactionFindsTheRunThatBeatIt(t *testing.T) {
	each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		bound := store.Tx(begin(t, store.DB(), nil)) // REPEATABLE READ on MySQL
		require.Zero(t, find(t, bound, "a"))
		require.NoError(t, commit(t, store, creation(1, "a")).Err)
		require.ErrorIs(t, commit(t, bound, creation(2, "a")).Err, driver.ErrStale)
		require.Equal(t, saga.RunID{1}, find(t, bound, "a").ID)
	})
}

func TestOpenTransactionsStartNeighbouringRuns(t *testing.T) {
	each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		first, second := store.Tx(begin(t, store.DB(), nil)), store.Tx(begin(t, store.DB(), nil))
		require.Zero(t, find(t, first, "a"))
		require.Zero(t, find(t, second, "b"))
		require.NoError(t, commit(t, first, creation(1, "a")).Err)
		require.NoError(t, commit(t, second, creation(2, "b")).Err)
		require.NoError(t, commit(t, store, creation(3, "c")).Err)
	})
}

func TestASnapshotThatHidesTheRunAsksForANewTransaction(t *testing.T) {
	t.Run("postgres", func(t *testing.T) {
		store := open(t, testdb.URL(t, testdb.Postgres))
		tx := begin(t, store.DB(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		require.Zero(t, find(t, store.Tx(tx), "a"))
		commit(t, store, creation(1, "a"))
		_, err := store.Tx(tx).Commit(t.Context(), []driver.Write{creation(2, "a")})
		require.ErrorContains(t, err, "roll it back and try again")
	})
	t.Run("sqlite", func(t *testing.T) {
		store := newStore(t, plainDB(t, testdb.URL(t, testdb.SQLite), 2))
		tx := begin(t, store.DB(), nil)
		column[int](t, tx, "SELECT COUNT(*) FROM folio_runs")
		commit(t, store, creation(1, "a"))
		_, err := store.Tx(tx).Commit(t.Context(), []driver.Write{creation(2, "a")})
		require.ErrorContains(t, err, "_txlock=immediate")
	})
}

func TestConcurrentTransactionsOnAPlainSQLiteDSNAllStart(t *testing.T) {
	db := plainDB(t, testdb.URL(t, testdb.SQLite), 8)
	run(t, db, createInvoices)
	store := newStore(t, db)
	issue, ctx := invoicing(store, nil), patient(t)
	engine := work(t, store, issue)
	require.NoError(t, forOrders(24, func(id string) error {
		var handle *saga.Handle[int64]
		err := db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) (err error) {
			handle, err = issue.Start(ctx, engine, id, saga.In(store.Tx(tx)))
			return err
		})
		if err == nil {
			_, err = handle.Wait(ctx)
		}
		return err
	}))
	requireInvoices(t, db, 24)
}
