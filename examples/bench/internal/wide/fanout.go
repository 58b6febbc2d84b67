package wide

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

func fanOut(ctx context.Context, t *trial, n int) (string, error) { return billing(ctx, t, n, false) }

func children(ctx context.Context, t *trial, n int) (string, error) { return billing(ctx, t, n, true) }

// billing times one saga that issues n invoices, 64 at a time, as its own steps
// or as child sagas.
func billing(ctx context.Context, t *trial, n int, asChildren bool) (string, error) {
	if err := t.needW3(ctx); err != nil {
		return "", err
	}
	v, err := t.newInvoicing(0)
	if err != nil {
		return "", err
	}
	issue := v.step.Call
	if asChildren {
		issue = v.saga.Call
	}
	orders := make([]int, n)
	for i := range orders {
		orders[i] = i
	}
	month := saga.Define("bill-month", keys.Custom, func(r *saga.Run, _ string) (int, error) {
		numbers, err := saga.Each(r, "orders", orders, callers, strconv.Itoa, func(r *saga.Run, i int) (string, error) {
			order := w3.NewOrder(i)
			receipt, err := issue(r, order)
			return receipt.Number, cmp.Or(err, checkReceipt(order, receipt))
		})
		return len(numbers), err
	})
	folio, err := t.start(ctx, setup{}, month, v.saga)
	if err != nil {
		return "", err
	}
	v.engine = folio.Engine

	began := time.Now()
	issued, err := month.Run(ctx, v.engine, "january")
	took := time.Since(began)
	if err != nil {
		return "", err
	}
	_, err = v.verify(ctx, n)
	return fmt.Sprintf("%.1f s: %s", took.Seconds(), t.ofW3(n, took)), cmp.Or(err, expect("invoices", issued, n))
}
