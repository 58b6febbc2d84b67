package bunstore_test

import (
	"context"
	"database/sql"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/driver/pgdriver"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/storetest"
	"github.com/folio/folio/stores/storetest/testdb"
)

func TestConformsOnTheApplicationsOwnPool(t *testing.T) {
	for name, pool := range map[string]func(t *testing.T) *bun.DB{
		"sqlite with a plain DSN and one connection": func(t *testing.T) *bun.DB {
			return plainDB(t, testdb.URL(t, testdb.SQLite), 1)
		},
		"pgx as it comes, serializable, in another zone": func(t *testing.T) *bun.DB {
			return plainDB(t, with(testdb.URL(t, testdb.Postgres), "default_transaction_isolation=serializable&timezone=Asia/Shanghai"), 4)
		},
		"pgdriver with one connection": func(t *testing.T) *bun.DB {
			connector := pgdriver.NewConnector(pgdriver.WithDSN(testdb.URL(t, testdb.Postgres)), pgdriver.WithTimeout(0))
			db := bun.NewDB(sql.OpenDB(connector), pgdialect.New())
			db.SetMaxOpenConns(1)
			t.Cleanup(func() { require.NoError(t, db.Close()) })
			return db
		},
		"mysql in latin1, with odd modes, in another zone": func(t *testing.T) *bun.DB {
			session := url.Values{
				"charset": {"latin1"}, "clientFoundRows": {"true"}, "time_zone": {"'+08:00'"},
				"sql_mode": {"'ANSI,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY'"}, "default_storage_engine": {"MyISAM"},
			}
			return plainDB(t, with(testdb.URL(t, testdb.MySQL), session.Encode()), 4)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, func(t *testing.T) saga.Store { return newStore(t, pool(t)) })
		})
	}
}

func TestAnyPoolServesAnEngine(t *testing.T) {
	for name, limit := range map[string]func(*bun.DB){
		"one connection":                       func(db *bun.DB) { db.SetMaxOpenConns(1) },
		"a new connection for every statement": func(db *bun.DB) { db.SetMaxIdleConns(0) },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
				db := plainDB(t, location, 8)
				run(t, db, createInvoices)
				limit(db)
				store := newStore(t, db)
				issue, ctx := invoicing(store, nil), patient(t)
				operator, worker := work(t, store), work(t, store, issue)
				require.NoError(t, forOrders(8, func(id string) error {
					_, err := issue.Run(ctx, worker, id)
					return err
				}))
				runs, err := operator.List(ctx, saga.Filter{States: []saga.State{saga.Completed}})
				require.NoError(t, err)
				require.Len(t, runs, 8)
				requireInvoices(t, open(t, location).DB(), 8)
			})
		})
	}
}

type hook struct{ queries []string }

func (h *hook) BeforeQuery(ctx context.Context, event *bun.QueryEvent) context.Context {
	h.queries = append(h.queries, event.Query)
	return ctx
}

func (*hook) AfterQuery(context.Context, *bun.QueryEvent) {}

func TestQueryHooksNeverSeeADocument(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		var log hook
		db := plainDB(t, location, 1).WithQueryHook(&log)
		store := newStore(t, db)
		require.NoError(t, commit(t, store, creation(1, "a")).Err)
		tx := begin(t, db, nil)
		require.NoError(t, commit(t, store.Tx(tx), creation(2, "b")).Err)
		require.NoError(t, tx.Commit())
		require.Equal(t, []string{"BEGIN", "COMMIT"}, log.queries)
	})
}

func TestCloseLeavesTheApplicationsDatabaseOpen(t *testing.T) {
	location := testdb.URL(t, testdb.SQLite)
	db := plainDB(t, location, 1)
	require.NoError(t, newStore(t, db).Close())
	require.NoError(t, db.Ping())

	opened := open(t, location)
	require.NoError(t, opened.Close())
	require.ErrorContains(t, opened.DB().Ping(), "closed")
}

func TestWhatCannotBeStoredExactlyIsRefusedAlone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		large := creation(9, "large")
		large.Run.Entries[0] = make([]byte, 1<<20+1)
		for cause, w := range map[string]driver.Write{
			"key holds a NUL":          creation(9, "a\x00b"),
			"is not UTF-8":             creation(9, "a\xff"),
			"key has 1201 bytes":       creation(9, strings.Repeat("a", 1201)),
			"entry has 1048577 bytes":  large,
			"names a record twice":     {Records: []driver.Record{{Key: "k"}, {Key: "k"}}},
			"its sequence backwards":   {Seeds: []driver.Seed{{Sequence: "s", To: -1}}},
			"sequence's name holds a ": {Numbers: []saga.Number{{Sequence: "\x00", Key: "a"}}},
		} {
			good := driver.Write{Records: []driver.Record{{Key: "beside " + cause}}}
			applied, err := db.Store.Commit(t.Context(), []driver.Write{w, good})
			require.NoError(t, err)
			require.ErrorContains(t, applied[0].Err, cause)
			require.NoError(t, applied[1].Err)
		}
		require.NoError(t, commit(t, db.Store, creation(1, "ab")).Err)
		require.Zero(t, find(t, db.Store, "a\x00b"))
		runs, _ := db.Store.List(t.Context(), driver.RunQuery{Saga: "iss\x00ue", Limit: 9})
		require.Empty(t, runs)
	})
}
