package sqlite_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/sqlite"
)

// BenchmarkSleepingRuns reports what 100,000 sleeping runs cost their process.
func BenchmarkSleepingRuns(b *testing.B) {
	const runs = 100_000
	footprint := func() (heap float64, goroutines int) {
		runtime.GC()
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return float64(m.HeapInuse+m.StackInuse) / (1 << 20), runtime.NumGoroutine()
	}
	s := saga.Define("sleep", keys.Order, func(r *saga.Run, _ string) (bool, error) { return true, r.Sleep("month", 30*24*time.Hour) })
	for b.Loop() {
		ctx := b.Context()
		store, err := sqlite.Open(ctx, filepath.Join(b.TempDir(), "folio.db"))
		require.NoError(b, err)
		e, err := saga.New(saga.Config{Store: store}, s)
		require.NoError(b, err)
		go e.Work(ctx)
		heap, goroutines := footprint()

		var callers errgroup.Group
		callers.SetLimit(64)
		for i := range runs {
			callers.Go(func() error {
				_, err := s.Start(ctx, e, fmt.Sprint(i))
				return err
			})
		}
		require.NoError(b, callers.Wait())
		require.Eventually(b, func() bool {
			counts, err := e.Counts(ctx)
			return err == nil && len(counts) == 1 && counts[0].State == saga.Waiting && counts[0].Runs == runs
		}, time.Minute, time.Second)

		heapAfter, goroutinesAfter := footprint()
		b.ReportMetric(heapAfter-heap, "MB-added")
		b.ReportMetric(float64(goroutinesAfter-goroutines), "goroutines-added")
		require.NoError(b, e.Stop(ctx))
		require.NoError(b, store.Close())
	}
}
