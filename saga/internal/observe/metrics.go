package observe

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/telemetry"
)

// meters holds the instruments. The gauges describe the whole store, so every
// working process reports the same values.
type meters struct {
	meter                                            metric.Meter
	attempts, replays, lostLeases                    metric.Int64Counter
	attemptDuration, runDuration                     metric.Float64Histogram
	runs, expiringKeys, queueDepth                   metric.Int64ObservableGauge
	oldestParked, oldestUnknown, queueLag, queueHeld metric.Float64ObservableGauge
}

func (m *meters) init(meter metric.Meter) error {
	var errs [12]error
	about, unit, seconds := metric.WithDescription, metric.WithUnit, metric.WithUnit("s")
	m.meter = meter
	m.attempts, errs[0] = meter.Int64Counter("folio.attempts", unit("{attempt}"), about("Calls, undos and look-ups of steps, by outcome."))
	m.attemptDuration, errs[1] = meter.Float64Histogram("folio.attempt.duration", seconds, about("How long one call, undo or look-up took."),
		metric.WithExplicitBucketBoundaries(.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60))
	m.replays, errs[2] = meter.Int64Counter("folio.replays", unit("{replay}"), about("Results of steps and sagas served from the journal."))
	m.runDuration, errs[3] = meter.Float64Histogram("folio.run.duration", seconds, about("From a run's start to its final state."),
		metric.WithExplicitBucketBoundaries(.005, .025, .1, .5, 1, 5, 30, 120, 600, 3600, 21600, 86400))
	m.lostLeases, errs[4] = meter.Int64Counter("folio.leases.lost", unit("{lease}"), about("Runs that this process had to give up while executing them."))
	m.runs, errs[5] = meter.Int64ObservableGauge("folio.runs", unit("{run}"), about("Unfinished runs, by state."))
	m.oldestParked, errs[6] = meter.Float64ObservableGauge("folio.parked.age", seconds, about("How long the longest-parked run has been parked."))
	m.oldestUnknown, errs[7] = meter.Float64ObservableGauge("folio.unknown.age", seconds, about("How long the oldest unknown outcome has been unknown."))
	m.expiringKeys, errs[8] = meter.Int64ObservableGauge("folio.keys.expiring", unit("{run}"),
		about("Runs with an unknown outcome that cannot be resent in four hours from now."))
	m.queueDepth, errs[9] = meter.Int64ObservableGauge("folio.queue.depth", unit("{run}"), about("Runs that wait in the store for a place in a queue."))
	m.queueLag, errs[10] = meter.Float64ObservableGauge("folio.queue.lag", seconds, about("How long the oldest of them has waited."))
	m.queueHeld, errs[11] = meter.Float64ObservableGauge("folio.queue.held", seconds, about("How long a queue has been held or paused."))
	return errors.Join(errs[:]...)
}

func (m *meters) attempted(c *Call, outcome string) {
	if !m.attempts.Enabled(c.Context) && !m.attemptDuration.Enabled(c.Context) {
		return
	}
	about := metric.WithAttributes(telemetry.Saga.String(c.stretch.ref.Saga), telemetry.Step.String(c.step),
		telemetry.Operation.String(c.operation.name), telemetry.Outcome.String(outcome))
	if m.attempts.Add(c.Context, 1, about); !c.began.IsZero() {
		m.attemptDuration.Record(c.Context, time.Since(c.began).Seconds(), about)
	}
}

func (m *meters) replayed(ctx context.Context, saga, step string) {
	if m.replays.Enabled(ctx) {
		m.replays.Add(ctx, 1, metric.WithAttributes(telemetry.Saga.String(saga), telemetry.Step.String(step)))
	}
}

func (m *meters) finished(saga string, state driver.State, age time.Duration) {
	if ctx := context.Background(); m.runDuration.Enabled(ctx) {
		m.runDuration.Record(ctx, age.Seconds(), metric.WithAttributes(telemetry.Saga.String(saga), telemetry.State.String(string(state))))
	}
}

// Queue is a queue that has waiting runs or is not open.
type Queue struct {
	Name          string
	Runs          int64
	Oldest, Held  time.Time
	Why, PausedBy string
}

// Gauges has the store counted at each collection, until stop is called. count
// also returns the time on the store's clock.
func (o *Observer) Gauges(sagas []string, count func(context.Context) ([]driver.Count, time.Time, error), queues func(context.Context) ([]Queue, error)) (stop func()) {
	// A counter that appears with its first increment is invisible to rate().
	for _, saga := range sagas {
		o.lostLeases.Add(context.Background(), 0, metric.WithAttributes(telemetry.Saga.String(saga)))
	}
	registration, err := o.meter.RegisterCallback(func(ctx context.Context, to metric.Observer) error {
		counts, now, err := count(ctx)
		if err != nil {
			return err
		}
		o.observeRuns(to, sagas, counts, now)
		all, err := queues(ctx)
		for _, q := range all {
			name := metric.WithAttributes(telemetry.Queue.String(q.Name))
			to.ObserveInt64(o.queueDepth, q.Runs, name)
			to.ObserveFloat64(o.queueLag, age(now, q.Oldest), name)
			to.ObserveFloat64(o.queueHeld, age(now, q.Held), name)
		}
		return err
	}, o.runs, o.oldestParked, o.oldestUnknown, o.expiringKeys, o.queueDepth, o.queueLag, o.queueHeld)
	if err != nil {
		o.config.Logger.Warn("folio: gauges are not reported", "error", err)
		return func() {}
	}
	return func() { _ = registration.Unregister() }
}

func age(now, since time.Time) float64 { return max(0, now.Sub(cmp.Or(since, now)).Seconds()) }

func (m *meters) observeRuns(to metric.Observer, sagas []string, counts []driver.Count, now time.Time) {
	bySaga := map[string][]driver.Count{}
	for _, saga := range sagas {
		bySaga[saga] = nil
	}
	for _, c := range counts {
		bySaga[c.Saga] = append(bySaga[c.Saga], c)
	}
	for name, counts := range bySaga {
		runs := map[driver.State]int64{driver.Running: 0, driver.Waiting: 0, driver.Parked: 0}
		var parked, unknown float64
		var expiring int64
		for _, c := range counts {
			runs[c.State] += c.Runs
			if expiring, unknown = expiring+c.Expiring, max(unknown, age(now, c.Unknown)); c.State == driver.Parked {
				parked = max(parked, age(now, c.Changed))
			}
		}
		saga := telemetry.Saga.String(name)
		for state, n := range runs {
			to.ObserveInt64(m.runs, n, metric.WithAttributes(saga, telemetry.State.String(string(state))))
		}
		to.ObserveFloat64(m.oldestParked, parked, metric.WithAttributes(saga))
		to.ObserveFloat64(m.oldestUnknown, unknown, metric.WithAttributes(saga))
		to.ObserveInt64(m.expiringKeys, expiring, metric.WithAttributes(saga))
	}
}
