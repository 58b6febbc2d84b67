package telemetry

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// Metrics holds Folio's instruments. The gauges describe the whole store, so
// every working process reports the same values.
type Metrics struct {
	Attempts        metric.Int64Counter
	AttemptDuration metric.Float64Histogram
	Replays         metric.Int64Counter
	RunDuration     metric.Float64Histogram
	LostLeases      metric.Int64Counter

	Runs          metric.Int64ObservableGauge
	OldestParked  metric.Float64ObservableGauge
	OldestUnknown metric.Float64ObservableGauge
	ExpiringKeys  metric.Int64ObservableGauge
}

// NewMetrics creates the instruments on a meter.
func NewMetrics(meter metric.Meter) (*Metrics, error) {
	var (
		m       Metrics
		errs    [9]error
		about   = metric.WithDescription
		seconds = metric.WithUnit("s")
	)
	m.Attempts, errs[0] = meter.Int64Counter("folio.attempts", metric.WithUnit("{attempt}"),
		about("Calls, undos and look-ups of steps, by outcome."))
	m.AttemptDuration, errs[1] = meter.Float64Histogram("folio.attempt.duration", seconds,
		about("How long one call, undo or look-up took."),
		metric.WithExplicitBucketBoundaries(.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60))
	m.Replays, errs[2] = meter.Int64Counter("folio.replays", metric.WithUnit("{replay}"),
		about("Results of steps and sagas served from the journal."))
	m.RunDuration, errs[3] = meter.Float64Histogram("folio.run.duration", seconds,
		about("From a run's start to its final state."),
		metric.WithExplicitBucketBoundaries(.005, .025, .1, .5, 1, 5, 30, 120, 600, 3600, 21600, 86400))
	m.LostLeases, errs[4] = meter.Int64Counter("folio.leases.lost", metric.WithUnit("{lease}"),
		about("Runs that this process had to give up while executing them."))
	m.Runs, errs[5] = meter.Int64ObservableGauge("folio.runs", metric.WithUnit("{run}"),
		about("Unfinished runs, by state."))
	m.OldestParked, errs[6] = meter.Float64ObservableGauge("folio.parked.age", seconds,
		about("How long the longest-parked run has been parked."))
	m.OldestUnknown, errs[7] = meter.Float64ObservableGauge("folio.unknown.age", seconds,
		about("How long the oldest unknown outcome has been unknown."))
	m.ExpiringKeys, errs[8] = meter.Int64ObservableGauge("folio.keys.expiring", metric.WithUnit("{run}"),
		about("Runs with an unknown outcome that cannot be resent in four hours from now."))
	return &m, errors.Join(errs[:]...)
}
