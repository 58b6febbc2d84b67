package saga

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// clock follows the store's clock, so that every process agrees on when a
// retry is due or a key expires, whatever its own clock says. It lags by at
// most one round trip.
type clock struct {
	last atomic.Pointer[reading]
}

type reading struct {
	store, local time.Time
}

func (c *clock) set(now time.Time) { c.last.Store(&reading{store: now.UTC(), local: time.Now()}) }

// now needs an earlier set or sync.
func (c *clock) now() time.Time {
	r := c.last.Load()
	return r.store.Add(time.Since(r.local)).Truncate(time.Microsecond)
}

// sync reads the store's clock, unless that was done lately. It asks the wall
// clock too, as the monotonic one stands still while a machine is suspended.
func (c *clock) sync(ctx context.Context, store Store) error {
	if r := c.last.Load(); r != nil && max(time.Since(r.local), time.Since(r.local.Round(0))) < 10*time.Second {
		return nil
	}
	now, err := store.Now(ctx)
	if err != nil {
		return fmt.Errorf("saga: reading the store's clock: %w", err)
	}
	c.set(now)
	return nil
}

// instant is a time as the journal holds it: Unix microseconds, or 0 for none.
type instant int64

func instantOf(t time.Time) instant {
	if t.IsZero() {
		return 0
	}
	return instant(max(t.UnixMicro(), 1))
}

func (i instant) time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(i)).UTC()
}

func (i instant) add(d time.Duration) instant { return i + instant(d.Microseconds()) }

// earliest returns the earlier of two instants, either of which may be none.
func earliest(a, b instant) instant {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (e *Engine) now() instant { return instantOf(e.clock.now()) }

// pause sleeps, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
