package queue

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Alarm is the time at which Work next looks for due runs.
type Alarm struct {
	changed chan struct{}
	eager   atomic.Pointer[time.Time] // until then, look often

	mu sync.Mutex
	at time.Time
}

// Set brings the alarm forward to d from now.
func (a *Alarm) Set(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if at := time.Now().Add(d); at.Before(a.at) {
		a.at = at
		select {
		case a.changed <- struct{}{}:
		default:
		}
	}
}

// Expect makes Work look often for a second, since a run is about to appear
// when a transaction that the engine cannot see commits.
func (a *Alarm) Expect() {
	a.eager.Store(new(time.Now().Add(time.Second)))
	a.Set(2 * time.Millisecond)
}

// reset puts the alarm d from now, or sooner while a run is expected.
func (a *Alarm) reset(d time.Duration) {
	if until := a.eager.Load(); until != nil && time.Now().Before(*until) {
		d = min(d, 10*time.Millisecond+(time.Second-time.Until(*until))/4)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Now().Add(d)
}

// wait returns when the alarm goes off or ctx ends.
func (a *Alarm) wait(ctx context.Context) {
	for ctx.Err() == nil {
		a.mu.Lock()
		d := time.Until(a.at)
		a.mu.Unlock()
		if d <= 0 {
			return
		}
		select {
		case <-time.After(d):
		case <-a.changed:
		case <-ctx.Done():
		}
	}
}
