package saga

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/telemetry"
)

type meters struct {
	*telemetry.Metrics
	meter metric.Meter
}

func (m *meters) init(provider metric.MeterProvider) (err error) {
	m.meter = provider.Meter(telemetry.Scope)
	if m.Metrics, err = telemetry.NewMetrics(m.meter); err != nil {
		return fmt.Errorf("saga: creating metrics: %w", err)
	}
	return nil
}

func (m *meters) attempted(s *attemptSpan, outcome string) {
	if !m.Attempts.Enabled(s.ctx) && !m.AttemptDuration.Enabled(s.ctx) {
		return
	}
	about := metric.WithAttributes(telemetry.Saga.String(s.a.x.ref.Saga), telemetry.Step.String(s.a.name),
		telemetry.Operation.String(s.operation), telemetry.Outcome.String(outcome))
	m.Attempts.Add(s.ctx, 1, about)
	if !s.began.IsZero() {
		m.AttemptDuration.Record(s.ctx, time.Since(s.began).Seconds(), about)
	}
}

func (m *meters) replayed(ctx context.Context, saga, step string) {
	if m.Replays.Enabled(ctx) {
		m.Replays.Add(ctx, 1, metric.WithAttributes(telemetry.Saga.String(saga), telemetry.Step.String(step)))
	}
}

func (m *meters) finished(row *driver.StoredRun) {
	if ctx := context.Background(); m.RunDuration.Enabled(ctx) {
		m.RunDuration.Record(ctx, row.Changed.Sub(row.ID.StartedAt()).Seconds(),
			metric.WithAttributes(telemetry.Saga.String(row.Saga), telemetry.State.String(string(row.State))))
	}
}

func (m *meters) lostLease(saga string) {
	m.LostLeases.Add(context.Background(), 1, metric.WithAttributes(telemetry.Saga.String(saga)))
}

// reportGauges has the store counted at each collection, until stop is called.
func (e *Engine) reportGauges() (stop func()) {
	m := &e.watch.meters
	// A counter that appears with its first increment is invisible to rate().
	for _, saga := range e.names {
		m.LostLeases.Add(context.Background(), 0, metric.WithAttributes(telemetry.Saga.String(saga)))
	}
	registration, err := m.meter.RegisterCallback(e.observeGauges, m.Runs, m.OldestParked, m.OldestUnknown, m.ExpiringKeys)
	if err != nil {
		e.config.Logger.Warn("folio: gauges are not reported", "error", err)
		return func() {}
	}
	return func() { _ = registration.Unregister() }
}

func (e *Engine) observeGauges(ctx context.Context, o metric.Observer) error {
	counts, err := e.countAll(ctx)
	if err != nil {
		return err
	}
	type tally struct {
		runs            map[State]int64
		parked, unknown instant
		expiring        int64
	}
	tallies := map[string]*tally{}
	of := func(saga string) *tally {
		if tallies[saga] == nil {
			tallies[saga] = &tally{runs: map[State]int64{Running: 0, Waiting: 0, Parked: 0}}
		}
		return tallies[saga]
	}
	for _, saga := range e.names {
		of(saga)
	}
	for _, c := range counts {
		t := of(c.Saga)
		t.runs[c.State] += c.Runs
		t.expiring += c.Expiring
		t.unknown = earliest(t.unknown, instantOf(c.Unknown))
		if c.State == Parked {
			t.parked = earliest(t.parked, instantOf(c.Changed))
		}
	}
	m, now := &e.watch.meters, e.now()
	age := func(since instant) float64 { return now.time().Sub(earliest(since, now).time()).Seconds() }
	for name, t := range tallies {
		saga := telemetry.Saga.String(name)
		for state, runs := range t.runs {
			o.ObserveInt64(m.Runs, runs, metric.WithAttributes(saga, telemetry.State.String(string(state))))
		}
		o.ObserveFloat64(m.OldestParked, age(t.parked), metric.WithAttributes(saga))
		o.ObserveFloat64(m.OldestUnknown, age(t.unknown), metric.WithAttributes(saga))
		o.ObserveInt64(m.ExpiringKeys, t.expiring, metric.WithAttributes(saga))
	}
	return nil
}
