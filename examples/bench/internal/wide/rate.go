package wide

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/scratch"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/saga"
)

// round measures a rate once, on an engine of its own.
type round func(*trial) (load.Result, error)

// alternate has the rounds take turns, and returns the median of each.
func (t *trial) alternate(sides ...round) ([]load.Result, error) {
	results := make([][]load.Result, len(sides))
	for range load.Rounds {
		for i, side := range sides {
			runtime.GC()
			result, err := within(t, side)
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], result)
		}
	}
	var medians []load.Result
	for _, r := range results {
		medians = append(medians, load.Median(r))
	}
	return medians, nil
}

// sustain warms up, then measures op for d. Each call of op gets a new order's
// number from orders. It also returns how many calls it made in all.
func sustain(ctx context.Context, callers int, d time.Duration, orders *atomic.Int64, op load.Op) (load.Result, int, error) {
	next := func(ctx context.Context, _ int) error { return op(ctx, int(orders.Add(1)-1)) }
	warm, err := load.For(ctx, callers, d/4, next)
	if err != nil {
		return warm, 0, err
	}
	result, err := load.For(ctx, callers, d, next)
	return result, warm.Ops + result.Ops, err
}

// w3Round is a round of W3, with its orders numbered by orders.
func w3Round(ctx context.Context, s setup, callers int, orders *atomic.Int64) round {
	return func(t *trial) (load.Result, error) {
		rig, err := t.startW3(ctx, s)
		if err != nil {
			return load.Result{}, err
		}
		result, sagas, err := sustain(ctx, callers, t.Round, orders, rig.run)
		if err != nil {
			return result, err
		}
		return result, rig.work.Expect(sagas)
	}
}

func plainW3(ctx context.Context, t *trial, n int) (string, error) {
	results, err := t.alternate(w3Round(ctx, setup{}, n, new(atomic.Int64)))
	if err != nil {
		return "", err
	}
	if n == callers {
		t.w3Rate = results[0].PerSecond
	}
	return describe(results[0]), nil
}

// needW3 measures W3 at the usual load, once for each store. A case calls it
// before it starts anything, and then ofW3.
func (t *trial) needW3(ctx context.Context) (err error) {
	if t.w3Rate == 0 {
		_, err = plainW3(ctx, t, callers)
	}
	return err
}

// ofW3 describes the rate of n things done in d.
func (t *trial) ofW3(n int, d time.Duration) string {
	rate := float64(n) / d.Seconds()
	return fmt.Sprintf("%.0f/s, %.2f of W3", rate, rate/t.w3Rate)
}

// versus describes a rate beside the W3 that took turns with it.
func versus(r, w3 load.Result) string {
	return fmt.Sprintf("%s, %.2f of W3's %.0f/s", describe(r), r.PerSecond/w3.PerSecond, w3.PerSecond)
}

func describe(r load.Result) string { return fmt.Sprintf("%.0f/s (%s)", r.PerSecond, latency(r)) }

func latency(r load.Result) string {
	return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms", load.Millis(r.P50), load.Millis(r.P99))
}

// w3Rig is an engine that runs W3.
type w3Rig struct {
	*scratch.Folio
	work w3.Work
	saga *saga.Saga[w3.Order, string]
}

func (t *trial) startW3(ctx context.Context, s setup) (rig *w3Rig, err error) {
	rig = &w3Rig{}
	rig.saga = rig.work.Saga(nil)
	rig.Folio, err = t.start(ctx, s, rig.saga)
	return rig, err
}

// run runs the nth order and checks its result.
func (r *w3Rig) run(ctx context.Context, n int) error {
	order := w3.NewOrder(n)
	result, err := r.saga.Run(ctx, r.Engine, order)
	if err != nil {
		return err
	}
	return w3.Check(order, result)
}

// collect waits for the nth order's run, which must exist, and checks its result.
func (r *w3Rig) collect(ctx context.Context, n int) error {
	order := w3.NewOrder(n)
	result, err := resultOf(ctx, r.Engine, r.saga, order)
	if err != nil {
		return err
	}
	return w3.Check(order, result)
}

func resultOf[Out any](ctx context.Context, e *saga.Engine, s *saga.Saga[w3.Order, Out], o w3.Order) (out Out, err error) {
	handle, err := s.Get(ctx, e, o.Key())
	if err != nil {
		return out, err
	}
	return handle.Wait(ctx)
}

// expect fails unless got is want.
func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}
