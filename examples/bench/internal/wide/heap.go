package wide

import (
	"context"
	"fmt"
	"runtime"

	"github.com/folio/folio/examples/bench/internal/load"
)

// heapGrowth runs n sagas on one engine, and weighs the live heap after the
// first tenth, at the half and at the end. SQLite's own memory is not in it.
func heapGrowth(ctx context.Context, t *trial, n int) (string, error) {
	rig, err := t.startW3(ctx, setup{})
	if err != nil {
		return "", err
	}
	var heap [3]float64
	var last load.Result
	marks, done := [3]int{max(1, n/10), max(2, n/2), n}, 0
	for i, mark := range marks {
		last, err = load.Times(ctx, callers, mark-done, func(ctx context.Context, i int) error { return rig.run(ctx, done+i) })
		if err != nil {
			return "", err
		}
		heap[i], done = liveHeap(), mark
	}
	return fmt.Sprintf("live heap %.1f MB at a tenth, %.1f at half, %.1f at the end: %+.1f bytes a saga; the last half at %s",
		heap[0], heap[1], heap[2], (heap[2]-heap[0])*1e6/float64(n-marks[0]), describe(last)), rig.work.Expect(n)
}

// liveHeap returns the megabytes that survive a collection.
func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two to empty
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}
