package bunstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"
	"github.com/uptrace/bun/schema"
	"golang.org/x/sync/errgroup"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

var (
	databases = []testdb.Kind{testdb.SQLite, testdb.Postgres, testdb.MySQL}
	servers   = databases[1:]
)

// each gives test the URL of a database without tables, for each of the kinds.
func each(t *testing.T, kinds []testdb.Kind, test func(t *testing.T, kind testdb.Kind, location string)) {
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) { test(t, kind, testdb.URL(t, kind)) })
	}
}

// plainDSN is how an application that never heard of Folio opens its database.
func plainDSN(location string) (driver, dsn string, dialect schema.Dialect) {
	switch {
	case strings.HasPrefix(location, "postgres"):
		return "pgx", location, pgdialect.New()
	case strings.HasPrefix(location, "mysql"):
		u, _ := url.Parse(location)
		return "mysql", fmt.Sprintf("%s@tcp(%s)%s?%s", u.User, u.Host, u.Path, u.RawQuery), mysqldialect.New()
	default:
		return "sqlite", location, sqlitedialect.New()
	}
}

func plainPool(t *testing.T, location string) *sql.DB {
	driver, dsn, _ := plainDSN(location)
	pool, err := sql.Open(driver, dsn)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return pool
}

func plainDB(t *testing.T, location string, connections int) *bun.DB {
	_, _, dialect := plainDSN(location)
	pool := plainPool(t, location)
	pool.SetMaxOpenConns(connections)
	return bun.NewDB(pool, dialect)
}

func with(location, parameters string) string {
	if strings.Contains(location, "?") {
		return location + "&" + parameters
	}
	return location + "?" + parameters
}

func newStore(t *testing.T, db *bun.DB, options ...bunstore.Option) *bunstore.Store {
	store, err := bunstore.New(t.Context(), db, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func open(t *testing.T, location string, options ...bunstore.Option) *bunstore.Store {
	store, err := testdb.Open(t.Context(), location, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func run(t *testing.T, db bun.IDB, statement string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement, args...)
	require.NoError(t, err)
}

func column[T any](t *testing.T, db bun.IDB, statement string) (values []T) {
	t.Helper()
	require.NoError(t, db.NewRaw(statement).Scan(t.Context(), &values))
	return values
}

func begin(t *testing.T, db *bun.DB, options *sql.TxOptions) bun.Tx {
	tx, err := db.BeginTx(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func commit(t *testing.T, store saga.Store, w driver.Write) driver.Applied {
	t.Helper()
	applied, err := store.Commit(patient(t), []driver.Write{w})
	require.NoError(t, err)
	return applied[0]
}

func creation(id byte, key string) driver.Write {
	return driver.Write{Run: &driver.RunWrite{
		ID: saga.RunID{id}, Create: &driver.NewRun{Ref: ref(key), Fingerprint: make([]byte, 32)},
		Entries: [][]byte{[]byte("created")}, Lease: time.Hour,
	}}
}

func ref(key string) saga.Ref { return saga.Ref{Saga: "issue", Key: key} }

func find(t *testing.T, store saga.Store, key string) driver.StoredRun {
	t.Helper()
	runs, err := store.Find(patient(t), []saga.Ref{ref(key)})
	require.NoError(t, err)
	return runs[0]
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for ctx := patient(t); !condition(); time.Sleep(5 * time.Millisecond) {
		require.NoError(t, ctx.Err(), "waiting until %s", what)
	}
}

func config(store saga.Store) saga.Config {
	return saga.Config{Store: store, Lease: 2 * time.Second, Poll: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
}

func work(t *testing.T, store saga.Store, sagas ...saga.Definition) *saga.Engine {
	engine, err := saga.New(config(store), sagas...)
	require.NoError(t, err)
	go engine.Work(context.Background())
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		require.NoError(t, engine.Stop(ctx))
	})
	return engine
}

var quickRetry = saga.Retry{Initial: 5 * time.Millisecond, Max: 50 * time.Millisecond}

// The table has no constraint, so an effect that is repeated shows.
const createInvoices = "CREATE TABLE invoices (id VARCHAR(40), number BIGINT)"

// invoicing returns a saga that numbers an order, calls between, and inserts a
// row into invoices.
func invoicing(store *bunstore.Store, between func()) *saga.Saga[string, int64] {
	assign := saga.Step[string, int64]{Name: "number", Retry: quickRetry, Do: func(_ context.Context, call *saga.Call, id string) (int64, error) {
		var number *int64
		err := call.Update(func(tx *saga.Tx) (err error) {
			number, err = tx.Next("invoices", id, 0)
			return err
		})
		if err != nil {
			return 0, err
		}
		return *number, nil
	}}
	book := bunstore.Step(store, "book", func(ctx context.Context, tx bun.Tx, call *saga.Call, number int64) (int64, error) {
		_, err := tx.ExecContext(ctx, "INSERT INTO invoices VALUES (?, ?)", call.BusinessKey.String(), number)
		return number, err
	})
	book.Retry = quickRetry
	return saga.Define("issue", keys.Order, func(r *saga.Run, id string) (int64, error) {
		number, err := assign.Call(r, id)
		if err != nil {
			return 0, err
		}
		if between != nil {
			between()
		}
		return book.Call(r, number)
	})
}

// forOrders calls f for the orders 1 to n, eight at a time.
func forOrders(n int, f func(id string) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error { return f(fmt.Sprint(i + 1)) })
	}
	return group.Wait()
}

// requireInvoices checks that n orders have the numbers 1 to n, one each.
func requireInvoices(t *testing.T, db *bun.DB, n int) {
	t.Helper()
	want := make([]int, n)
	for i := range want {
		want[i] = i + 1
	}
	require.Equal(t, want, column[int](t, db, "SELECT number FROM invoices ORDER BY number"))
	require.Len(t, column[string](t, db, "SELECT DISTINCT id FROM invoices"), n)
}
