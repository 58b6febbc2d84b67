package wide

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/saga"
)

// traced compares W3 with the OpenTelemetry SDK recording every span to W3
// without it.
func traced(ctx context.Context, t *trial, n int) (string, error) {
	var exporter discard
	var orders atomic.Int64
	recording := func(t *trial) (load.Result, error) {
		// Blocking, since a full queue would otherwise drop spans and their cost.
		provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithBatcher(&exporter, sdktrace.WithBlocking()))
		t.onClose(func() error { return provider.Shutdown(context.WithoutCancel(ctx)) })
		return w3Round(ctx, setup{config: saga.Config{TracerProvider: provider}}, n, &orders)(t)
	}
	results, err := t.alternate(recording, w3Round(ctx, setup{}, n, new(atomic.Int64)))
	if err != nil {
		return "", err
	}
	spans := float64(exporter.spans.Load()) / float64(orders.Load())
	if spans <= float64(len(w3.Steps)) {
		return "", errors.New("fewer spans were exported than the sagas and their attempts should make")
	}
	return fmt.Sprintf("%s: %.0f%% slower; %.1f spans a saga",
		versus(results[0], results[1]), 100*(1-results[0].PerSecond/results[1].PerSecond), spans), nil
}

// discard is an exporter that only counts.
type discard struct{ spans atomic.Int64 }

func (d *discard) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	d.spans.Add(int64(len(spans)))
	return nil
}

func (*discard) Shutdown(context.Context) error { return nil }
