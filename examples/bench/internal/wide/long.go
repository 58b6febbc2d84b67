package wide

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/saga"
)

// longSaga times one caller's saga of n steps in a row.
func longSaga(ctx context.Context, t *trial, n int) (string, error) {
	executed := 0
	steps := make([]saga.Step[int, int], n)
	for i := range steps {
		steps[i].Name = "step-" + strconv.Itoa(i)
		steps[i].Do = func(_ context.Context, _ *saga.Call, sum int) (int, error) {
			executed++
			return sum + 1, nil
		}
	}
	long := saga.Define("long", w3.Order.Key, func(r *saga.Run, _ w3.Order) (sum int, err error) {
		for _, step := range steps {
			if sum, err = step.Call(r, sum); err != nil {
				return 0, err
			}
		}
		return sum, nil
	})
	folio, err := t.start(ctx, setup{}, long)
	if err != nil {
		return "", err
	}
	result, err := load.Times(ctx, 1, load.Rounds, func(ctx context.Context, i int) error {
		sum, err := long.Run(ctx, folio.Engine, w3.NewOrder(i))
		return cmp.Or(err, expect("result", sum, n))
	})
	if err != nil {
		return "", err
	}
	took := load.Millis(result.P50)
	return fmt.Sprintf("%.0f ms, %.3f ms a step", took, took/float64(n)), expect("steps executed", executed, load.Rounds*n)
}
