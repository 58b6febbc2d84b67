package w3

import (
	"context"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// Key returns the order's business key.
func (o Order) Key() keys.Key { return keys.Order(o.ID) }

// Saga returns the workload as a Folio saga named "w3". If before is set, the
// second step calls it first.
func (w *Work) Saga(before func(context.Context) error) *saga.Saga[Order, string] {
	first := saga.Step[Order, string]{Name: Steps[0], Do: func(_ context.Context, _ *saga.Call, o Order) (string, error) {
		return w.First(o), nil
	}}
	second := saga.Step[string, string]{Name: Steps[1], Do: func(ctx context.Context, _ *saga.Call, in string) (string, error) {
		if before != nil {
			if err := before(ctx); err != nil {
				return "", err
			}
		}
		return w.Next(in), nil
	}}
	third := saga.Step[string, string]{Name: Steps[2], Do: func(_ context.Context, _ *saga.Call, in string) (string, error) {
		return w.Next(in), nil
	}}
	return saga.Define("w3", Order.Key, func(r *saga.Run, o Order) (string, error) {
		result, err := first.Call(r, o)
		if err != nil {
			return "", err
		}
		if result, err = second.Call(r, result); err != nil {
			return "", err
		}
		return third.Call(r, result)
	})
}
