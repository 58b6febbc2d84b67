package bunstore_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"modernc.org/sqlite"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/storetest/testdb"
)

var history = flag.Int("history", 20_000, "finished runs for TestWorkDoesNotGrowWithHistory")

func historicID(i int) (id saga.RunID) {
	binary.BigEndian.PutUint64(id[:], uint64(i+1))
	return id
}

// fill stores a big tenant's finished runs, after the oldest few: a small
// tenant's, and ten that are due.
func fill(t *testing.T, store saga.Store) {
	var writes []driver.Write
	for i := range *history {
		w, at := creation(0, fmt.Sprint("pedido-", i)), time.Unix(int64(i+1), 0)
		run := w.Run
		run.ID, run.Lease, run.Status = historicID(i), 0, &driver.Status{State: saga.Completed, Changed: at}
		run.Create.Tenant, run.Create.Labels = "big", []string{"shop=1"}
		switch {
		case i < 10:
			run.Create.Tenant = "small"
		case i < 20:
			run.Status.State, run.Status.Due, run.Create.Labels = saga.Waiting, at, []string{"shop=2"}
		case i < 30:
			run.Create.Saga = "refund"
		}
		w.Records, w.Numbers = []driver.Record{{Key: run.Create.Key}}, []saga.Number{{Sequence: "s", Key: run.Create.Key}}
		if writes = append(writes, w); len(writes) == 500 || i == *history-1 {
			_, err := store.Commit(t.Context(), writes)
			require.NoError(t, err)
			writes = nil
		}
	}
}

// reads returns a running total of the rows, or on SQLite the pages, that a
// connection has read.
func reads(t *testing.T, kind testdb.Kind, conn bun.Conn, tx bun.Tx) (total int) {
	switch kind {
	case testdb.Postgres:
		return column[int](t, tx, "SELECT SUM(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class WHERE relnamespace = current_schema()::regnamespace")[0]
	case testdb.MySQL:
		var names []string
		var counts []int
		require.NoError(t, tx.NewRaw("SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler_read%' OR Variable_name = 'Handler_icp_attempts'").Scan(t.Context(), &names, &counts))
		for _, n := range counts {
			total += n
		}
	default:
		require.NoError(t, conn.Raw(func(raw any) error {
			for _, counter := range []sqlite.DBStatusOp{sqlite.DBStatusCacheHit, sqlite.DBStatusCacheMiss} {
				n, _, err := raw.(sqlite.DBStatus).Status(counter, false)
				if total += n; err != nil {
					return err
				}
			}
			return nil
		}))
	}
	return total
}

func TestWorkDoesNotGrowWithHistory(t *testing.T) {
	each(t, databases, func(t *testing.T, kind testdb.Kind, location string) {
		ctx := t.Context()
		if kind == testdb.SQLite { // small pages, so that a scan reads many
			run(t, plainDB(t, location, 1), "PRAGMA page_size = 512; CREATE TABLE first (n)")
		}
		store := newStore(t, plainDB(t, location, 1))
		analyze := func() {
			for _, table := range []string{"runs", "journal", "labels", "records", "numbers"} {
				run(t, store.DB(), map[bool]string{true: "ANALYZE TABLE ", false: "ANALYZE "}[kind == testdb.MySQL]+"folio_"+table)
			}
		}
		// Plans that are made now, and kept, would rightly scan the table.
		analyze()
		first := creation(255, "first")
		first.Records = []driver.Record{{Key: "first"}}
		commit(t, store, first)
		grow := func(n int64) []driver.Write {
			return []driver.Write{{
				Run:     &driver.RunWrite{ID: first.Run.ID, Length: n, Entries: [][]byte{nil}},
				Records: []driver.Record{{Key: "first", Version: n}},
			}}
		}
		commit(t, store, grow(1)[0])
		fill(t, store)

		for _, statistics := range []string{"stale", "fresh"} {
			conn, err := store.DB().Conn(ctx)
			require.NoError(t, err)
			tx, err := conn.BeginTx(ctx, nil)
			require.NoError(t, err)
			s, before := store.Tx(tx), reads(t, kind, conn, tx)
			check := func(what string, want, got int, err error) {
				t.Helper()
				after := reads(t, kind, conn, tx)
				if cost := after - before; err != nil || got != want || cost == 0 || cost > 1000 {
					t.Errorf("%s, with %s statistics: %d results for %d reads, error %v", what, statistics, got, cost, err)
				}
				before = after
			}

			applied, err := s.Commit(ctx, grow(2))
			check("commit", 1, len(applied), err)
			applied, err = s.Commit(ctx, []driver.Write{{Wake: []saga.RunID{historicID(15)}, Numbers: []saga.Number{{Sequence: "s", Key: "pedido-7"}}}})
			check("wake", 1, len(applied), err)
			found, err := s.Find(ctx, []saga.Ref{{Tenant: "big", Saga: "issue", Key: "pedido-500"}, ref("absent")})
			check("find", 2, len(found), err)
			counts, err := s.Count(ctx, time.Now())
			check("count", 2, len(counts), err)
			middle := historicID(*history / 2)
			for _, q := range []driver.RunQuery{
				{Tenant: "small"}, {Tenant: "small", Saga: "issue", States: []saga.State{saga.Completed}}, {Tenant: "small", Label: "shop=1"},
				{Tenant: "big"}, {Tenant: "big", To: middle}, {Tenant: "big", From: middle}, {Tenant: "big", Saga: "refund"},
				{Tenant: "big", States: []saga.State{saga.Waiting}}, {Tenant: "big", Label: "shop=2"}, {Tenant: "big", Label: "shop=1", To: middle},
			} {
				q.Limit = 10
				runs, err := s.List(ctx, q)
				check(fmt.Sprintf("list %+v", q), 10, len(runs), err)
			}
			runs, err := s.List(ctx, driver.RunQuery{Tenant: "big", Key: "pedido-500", Label: "shop=1", Limit: 10})
			check("list by key", 1, len(runs), err)
			claimed, err := s.Claim(ctx, driver.Claim{Sagas: []string{"issue", "refund"}, Limit: 20, Lease: time.Hour})
			check("claim", 10, len(claimed.Runs), err)
			numbers, _, err := s.Numbers(ctx, saga.NumberQuery{Sequence: "s", After: 500, Limit: 10})
			check("numbers", 10, len(numbers), err)
			records, err := s.Scan(ctx, "pedido-5", "z", 10)
			check("scan", 10, len(records), err)
			runs, err = s.Prunable(ctx, time.Now(), 10)
			require.NoError(t, err)
			var journals []driver.Pruned
			for _, r := range runs {
				journals = append(journals, driver.Pruned{ID: r.ID, Length: r.Length})
			}
			pruned, err := s.Prune(ctx, journals)
			check("prune", 10, pruned, err)

			require.NoError(t, tx.Rollback())
			require.NoError(t, conn.Close())
			analyze()
		}
	})
}
