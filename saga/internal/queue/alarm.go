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

// NewAlarm returns an alarm that has gone off.
func NewAlarm() *Alarm { return &Alarm{changed: make(chan struct{}, 1)} }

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

// Reset puts the alarm d from now, or sooner while a run is expected.
func (a *Alarm) Reset(d time.Duration) {
	if until := a.eager.Load(); until != nil && time.Now().Before(*until) {
		d = min(d, 10*time.Millisecond+(time.Second-time.Until(*until))/4)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Now().Add(d)
}

// Wait reports false if ctx ends before the alarm goes off.
func (a *Alarm) Wait(ctx context.Context) bool {
	for ctx.Err() == nil {
		a.mu.Lock()
		d := time.Until(a.at)
		a.mu.Unlock()
		if d <= 0 {
			return true
		}
		select {
		case <-time.After(d):
		case <-a.changed:
		case <-ctx.Done():
		}
	}
	return false
}
