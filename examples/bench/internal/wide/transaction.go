package wide

import (
	"cmp"
	"context"
	"fmt"

	"github.com/uptrace/bun"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/saga"
)

// inTransaction starts n runs of W3, each in the transaction that inserts its
// order into the application's table, and waits for each after the commit.
func inTransaction(ctx context.Context, t *trial, n int) (string, error) {
	if err := t.needW3(ctx); err != nil {
		return "", err
	}
	rig, err := t.startW3(ctx, setup{})
	if err != nil {
		return "", err
	}
	db := rig.Store.DB()
	if _, err := db.ExecContext(ctx, "CREATE TABLE orders (id VARCHAR(20) PRIMARY KEY)"); err != nil {
		return "", err
	}
	result, err := load.Times(ctx, callers, n, func(ctx context.Context, i int) error {
		order := w3.NewOrder(i)
		var handle *saga.Handle[string]
		err := db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) (err error) {
			if _, err = tx.ExecContext(ctx, "INSERT INTO orders VALUES (?)", order.ID); err == nil {
				handle, err = rig.saga.Start(ctx, rig.Engine, order, saga.In(rig.Store.Tx(tx)))
			}
			return err
		})
		if err != nil {
			return err
		}
		result, err := handle.Wait(ctx)
		return cmp.Or(err, w3.Check(order, result))
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s (%s)", t.ofW3(n, result.Elapsed), latency(result)), rig.work.Expect(n)
}
