package wide

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/saga"
)

// signals lets n runs wait for a signal, then times sending it to all of them
// until the last has finished.
func signals(ctx context.Context, t *trial, n int) (string, error) {
	if err := t.needW3(ctx); err != nil {
		return "", err
	}
	paid := saga.Signal[int]{Name: "paid"}
	awaitPayment := saga.Define("await-payment", w3.Order.Key, func(r *saga.Run, _ w3.Order) (int, error) {
		return paid.Receive(r, 0)
	})
	folio, err := t.start(ctx, setup{}, awaitPayment)
	if err != nil {
		return "", err
	}
	suspending, err := suspend(ctx, folio.Engine, awaitPayment, n)
	if err != nil {
		return "", err
	}
	began := time.Now()
	sends, err := load.Times(ctx, callers, n, func(ctx context.Context, i int) error {
		return paid.Send(ctx, folio.Engine, w3.NewOrder(i).Key(), i)
	})
	if err != nil {
		return "", err
	}
	if err := until(ctx, folio.Engine, 0, saga.Waiting); err != nil {
		return "", err
	}
	took := time.Since(began)
	_, err = load.Times(ctx, callers, n, func(ctx context.Context, i int) error {
		got, err := resultOf(ctx, folio.Engine, awaitPayment, w3.NewOrder(i))
		return cmp.Or(err, expect("signal", got, i))
	})
	return fmt.Sprintf("woken and finished %s; sent %s; suspended %s", t.ofW3(n, took), describe(sends), t.ofW3(n, suspending)), err
}

// sleeping puts n runs to sleep for a day, and reports what they cost meanwhile.
func sleeping(ctx context.Context, t *trial, n int) (string, error) {
	if err := t.needW3(ctx); err != nil {
		return "", err
	}
	sleeper := saga.Define("sleeper", w3.Order.Key, func(r *saga.Run, _ w3.Order) (bool, error) {
		return true, r.Sleep("day", 24*time.Hour)
	})
	var m meter
	folio, err := t.start(ctx, setup{meter: &m}, sleeper)
	if err != nil {
		return "", err
	}
	before := liveHeap()
	took, err := suspend(ctx, folio.Engine, sleeper, n)
	if err != nil {
		return "", err
	}
	calls, err := m.callRate(ctx, 3*t.Round)
	return fmt.Sprintf("put to sleep %s; then %.1f store calls/s, %d goroutines, heap %+.1f MB",
		t.ofW3(n, took), calls, runtime.NumGoroutine(), liveHeap()-before), err
}

// idle counts the calls of an engine that has finished n runs and has nothing to do.
func idle(ctx context.Context, t *trial, n int) (string, error) {
	var m meter
	rig, err := t.startW3(ctx, setup{meter: &m})
	if err != nil {
		return "", err
	}
	if _, err := load.Times(ctx, callers, n, rig.run); err != nil {
		return "", err
	}
	calls, err := m.callRate(ctx, 4*t.Round)
	return fmt.Sprintf("%.1f store calls/s", calls), cmp.Or(err, rig.work.Expect(n))
}

// suspend starts n runs, and returns the time until all of them were waiting.
func suspend[Out any](ctx context.Context, e *saga.Engine, s *saga.Saga[w3.Order, Out], n int) (time.Duration, error) {
	began := time.Now()
	_, err := load.Times(ctx, callers, n, func(ctx context.Context, i int) error {
		_, err := s.Start(ctx, e, w3.NewOrder(i))
		return err
	})
	if err == nil {
		err = until(ctx, e, n, saga.Waiting)
	}
	return time.Since(began), err
}
