package bunstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/bunstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// shop opens an application's database.
func shop() (db *bun.DB, remove func()) {
	dir := must(os.MkdirTemp("", "shop"))
	db = bun.NewDB(must(sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_txlock=immediate&_pragma=busy_timeout(30000)")), sqlitedialect.New())
	must(db.Exec("CREATE TABLE orders (id TEXT); CREATE TABLE stock (units INTEGER); INSERT INTO stock VALUES (10)"))
	return db, func() {
		_ = db.Close()
		_ = os.RemoveAll(dir)
	}
}

func ExampleNew() {
	ctx := context.Background()
	db, remove := shop()
	defer remove()

	store, err := bunstore.New(ctx, db, bunstore.TablePrefix("billing_"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close() // db stays open

	var runs int
	err = db.NewRaw("SELECT COUNT(*) FROM billing_runs").Scan(ctx, &runs)
	fmt.Println(runs, err)
	// Output: 0 <nil>
}

func ExampleSchema() {
	script, err := bunstore.Schema(dialect.PG)
	if err != nil {
		log.Fatal(err)
	}
	first, _, _ := strings.Cut(script, "\n")
	fmt.Println(first)
	// Output: CREATE TABLE folio_schema (
}

func ExampleSchemaFrom() {
	script, err := bunstore.SchemaFrom(dialect.PG, 1)
	if err != nil {
		log.Fatal(err)
	}
	first, _, _ := strings.Cut(script, "\n")
	fmt.Println(first)
	// Output: ALTER TABLE folio_counters RENAME COLUMN counter TO last_number;
}

func ExampleStore_Tx() {
	ctx := context.Background()
	db, remove := shop()
	defer remove()
	store := must(bunstore.New(ctx, db))
	issue := saga.Define("issue", keys.Order, func(r *saga.Run, _ string) (string, error) {
		return "issued " + r.Key().String(), nil
	})
	engine := must(saga.New(saga.Config{Store: store}, issue))
	defer func() { _ = engine.Stop(ctx) }()

	var handle *saga.Handle[string]
	err := store.DB().RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO orders (id) VALUES (?)", "1042")
		if err != nil {
			return err
		}
		handle, err = issue.Start(ctx, engine, "1042", saga.In(store.Tx(tx)))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := handle.Wait(ctx) // only after the commit

	fmt.Println(result, err)
	// Output: issued pedido-1042 <nil>
}

func ExampleStep() {
	ctx := context.Background()
	db, remove := shop()
	defer remove()
	store := must(bunstore.New(ctx, db))

	takeStock := bunstore.Step(store, "take-stock",
		func(ctx context.Context, tx bun.Tx, _ *saga.Call, units int) (left int, err error) {
			err = tx.NewRaw("UPDATE stock SET units = units - ? RETURNING units", units).Scan(ctx, &left)
			if err == nil && left < 0 {
				err = saga.Reject("out_of_stock", fmt.Errorf("%d short", -left))
			}
			return left, err
		})

	sell := saga.Define("sell", keys.Order, func(r *saga.Run, _ string) (int, error) { return takeStock.Call(r, 4) })
	engine := must(saga.New(saga.Config{Store: store}, sell))
	defer func() { _ = engine.Stop(ctx) }()
	for _, order := range []string{"1", "1", "2", "3"} {
		left, err := sell.Run(ctx, engine, order)
		fmt.Println(left, err == nil)
	}
	// Output:
	// 6 true
	// 6 true
	// 2 true
	// 0 false
}
