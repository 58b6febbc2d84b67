// Package load drives an operation from many callers and sums up its timings.
// The loop is closed: a caller begins its next operation when its last returns.
package load

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Rounds is how many times a figure is measured. The median is reported.
const Rounds = 3

// Op is one operation, which checks its own result. i counts from 0.
type Op func(ctx context.Context, i int) error

// Result sums up one stretch of load.
type Result struct {
	Ops       int
	Elapsed   time.Duration
	PerSecond float64
	P50, P99  time.Duration
}

// For begins operations for d. Those under way at the end finish and count,
// and so does their time.
func For(ctx context.Context, callers int, d time.Duration, op Op) (Result, error) {
	end := time.Now().Add(d)
	return drive(ctx, callers, op, func(i int) bool { return i < callers || time.Now().Before(end) })
}

// Times makes n operations.
func Times(ctx context.Context, callers, n int, op Op) (Result, error) {
	return drive(ctx, callers, op, func(i int) bool { return i < n })
}

// Steady is For where an operation has a long wait in it. Callers that began
// together would stay in step, all idle and then all busy, so they begin spread
// over one wait. Only what ends in the d after two more waits is measured.
func Steady(ctx context.Context, callers int, wait, d time.Duration, op Op) (result Result, ops int, err error) {
	from := time.Now().Add(3 * wait)
	var mu sync.Mutex
	var timings []time.Duration
	var last time.Time
	all, err := For(ctx, callers, 3*wait+d, func(ctx context.Context, i int) error {
		if i < callers {
			time.Sleep(wait * time.Duration(i) / time.Duration(callers))
		}
		start := time.Now()
		err := op(ctx, i)
		mu.Lock()
		defer mu.Unlock()
		// If none ended in time, the first that does stands for them.
		if now := time.Now(); now.After(from) && (now.Sub(from) <= d || timings == nil) {
			timings, last = append(timings, now.Sub(start)), now
		}
		return err
	})
	if err != nil {
		return result, 0, err
	}
	return Summarise(timings, max(d, last.Sub(from))), all.Ops, nil
}

func drive(ctx context.Context, callers int, op Op, more func(i int) bool) (Result, error) {
	group, ctx := errgroup.WithContext(ctx)
	timings := make([][]time.Duration, callers)
	var next atomic.Int64
	began := time.Now()
	for caller := range callers {
		group.Go(func() error {
			// Its own context, as a request would have: a shared one is a shared lock.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for ctx.Err() == nil {
				i := int(next.Add(1) - 1)
				if !more(i) {
					return nil
				}
				start := time.Now()
				if err := op(ctx, i); err != nil {
					return err
				}
				timings[caller] = append(timings[caller], time.Since(start))
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	elapsed := time.Since(began)
	return Summarise(slices.Concat(timings...), elapsed), nil
}

// Summarise describes at least one timing, and sorts them.
func Summarise(timings []time.Duration, elapsed time.Duration) Result {
	slices.Sort(timings)
	n := len(timings)
	return Result{
		Ops: n, Elapsed: elapsed, PerSecond: float64(n) / elapsed.Seconds(),
		P50: timings[n/2], P99: timings[n*99/100],
	}
}

// Median returns the median of the rounds' rates and of each of their latencies.
func Median(rounds []Result) Result {
	return Result{
		PerSecond: median(rounds, func(r Result) float64 { return r.PerSecond }),
		P50:       median(rounds, func(r Result) time.Duration { return r.P50 }),
		P99:       median(rounds, func(r Result) time.Duration { return r.P99 }),
	}
}

func median[T cmp.Ordered](rounds []Result, figure func(Result) T) T {
	var values []T
	for _, r := range rounds {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// Millis returns d in milliseconds, to the microsecond.
func Millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
