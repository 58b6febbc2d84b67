package wide

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/scratch"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

// filled compares W3 among n finished runs with W3 on empty tables, and times
// each kind of read. One that uses an index takes as long at either size.
func filled(ctx context.Context, t *trial, n int) (string, error) {
	database, err := t.database(ctx)
	if err != nil {
		return "", err
	}
	began := time.Now()
	if err := t.fill(ctx, database, n); err != nil {
		return "", fmt.Errorf("filling: %w", err)
	}
	filling := time.Since(began)
	reads, err := within(t, func(t *trial) (string, error) { return timeReads(ctx, t, database, n) })
	if err != nil {
		return "", err
	}
	audited, err := within(t, func(t *trial) (string, error) { return auditOn(ctx, t, setup{on: database}, min(n, 200)) })
	if err != nil {
		return "", err
	}
	var orders atomic.Int64
	orders.Store(int64(n))
	results, err := t.alternate(w3Round(ctx, setup{on: database}, callers, &orders), w3Round(ctx, setup{}, callers, &orders))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s; median ms: %s; %s; filled in %.0f s", versus(results[0], results[1]), reads, audited, filling.Seconds()), nil
}

func timeReads(ctx context.Context, t *trial, database *scratch.Database, n int) (string, error) {
	rig, err := t.startW3(ctx, setup{on: database})
	if err != nil {
		return "", err
	}
	list := func(filter saga.Filter, want int) load.Op {
		return func(ctx context.Context, _ int) error {
			runs, err := rig.Engine.List(ctx, filter)
			return cmp.Or(err, expect("runs", len(runs), want))
		}
	}
	reads := []struct {
		name string
		op   load.Op
	}{
		{"claim", func(ctx context.Context, _ int) error {
			claimed, err := rig.Store.Claim(ctx, driver.Claim{Sagas: []string{rig.saga.Name()}, Limit: 256, Lease: time.Second})
			return cmp.Or(err, expect("runs", len(claimed.Runs), 0))
		}},
		{"look-up", func(ctx context.Context, _ int) error {
			order := clonedOrder(rand.N(n))
			result, err := resultOf(ctx, rig.Engine, rig.saga, order)
			return cmp.Or(err, w3.Check(order, result))
		}},
		{"inspect", func(ctx context.Context, _ int) error {
			report, err := rig.Engine.Inspect(ctx, rig.saga.Name(), w3.NewOrder(rand.N(n)).Key())
			if err != nil {
				return err
			}
			return expect("steps", len(report.Steps), len(w3.Steps))
		}},
		{"list", list(saga.Filter{}, min(n+1, 100))},
		{"list by key", list(saga.Filter{Key: w3.NewOrder(0).Key()}, 1)},
		{"list by label", list(saga.Filter{Label: rareLabel}, labelled)},
		{"list parked", list(saga.Filter{States: []saga.State{saga.Parked}}, 0)},
		{"list rejected", list(saga.Filter{States: []saga.State{saga.Rejected}}, 0)},
		{"counts", func(ctx context.Context, _ int) error {
			counts, err := rig.Engine.Counts(ctx)
			return cmp.Or(err, expect("groups", len(counts), 0))
		}},
	}
	var figures []string
	for _, read := range reads {
		result, err := load.For(ctx, 1, t.Round/10, read.op)
		if err != nil {
			return "", fmt.Errorf("%s: %w", read.name, err)
		}
		figures = append(figures, fmt.Sprintf("%s %.2f", read.name, load.Millis(result.P50)))
	}
	return strings.Join(figures, ", "), rig.work.Expect(0)
}
