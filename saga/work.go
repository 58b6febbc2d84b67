package saga

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/folio/folio/saga/driver"
)

const claimBatch = 256

// Work executes the runs of this engine's sagas as they come due: retries,
// timers, signalled runs and those that a dead process left. It also reports
// the store's gauges. It rides out errors of the store, and returns when ctx
// ends or the engine stops. Runs that it began go on until Stop.
func (e *Engine) Work(ctx context.Context) {
	if !e.enter() {
		return
	}
	defer e.busy.Done()
	e.working.Add(1)
	defer e.working.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.draining, cancel)()
	defer e.reportGauges()()

	if len(e.names) == 0 {
		<-ctx.Done()
		return
	}
	var announced time.Time
	for failing := false; e.takeSlot(ctx) == nil; {
		e.alarm.reset(e.config.Poll)
		err := e.claimDue()
		if err == nil && time.Since(announced) > announceEvery {
			if err = e.announce(ctx); err == nil {
				announced = time.Now()
			}
		}
		if err != nil && !failing && ctx.Err() == nil {
			e.config.Logger.Warn("folio: the store is failing; will keep trying", "error", err)
		}
		failing = err != nil
		if !e.alarm.wait(ctx) {
			return
		}
	}
}

// claimDue takes as many due runs as there are free slots, given one slot.
func (e *Engine) claimDue() error {
	slots := 1
	for slots < claimBatch && e.trySlot() {
		slots++
	}
	// An interrupted claim could leave runs leased to nobody, so it is not
	// made on Work's context.
	claimed, executions, err := e.claim(e.alive, driver.Claim{Sagas: e.names, Limit: slots}, true)
	for range slots - len(executions) {
		e.freeSlot()
	}
	switch {
	case err != nil:
		return err
	case len(executions) == slots:
		e.alarm.set(0)
	case !claimed.Next.IsZero():
		e.alarm.set(claimed.Next.Sub(claimed.Now))
	}
	return nil
}

// claimOne executes one run if it is due, and takes over the caller's slot.
func (e *Engine) claimOne(ctx context.Context, row *driver.StoredRun, slot bool) *execution {
	if e.sagas[row.Saga] != nil && e.enter() {
		defer e.busy.Done()
		// A failure is the same as losing the race: the caller looks again.
		_, executions, _ := e.claim(ctx, driver.Claim{Sagas: []string{row.Saga}, ID: row.ID, Limit: 1}, slot)
		if len(executions) > 0 {
			return executions[0]
		}
	}
	if slot {
		e.freeSlot()
	}
	return nil
}

func (e *Engine) claim(ctx context.Context, claim driver.Claim, slot bool) (driver.Claimed, []*execution, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	claim.Lease = e.config.Lease
	asked := time.Now()
	claimed, err := e.store.Claim(ctx, claim)
	if err != nil {
		return claimed, nil, err
	}
	e.clock.set(claimed.Now)
	executions := make([]*execution, len(claimed.Runs))
	for i, row := range claimed.Runs {
		x := e.newExecution(row, slot)
		x.leasedAt.Store(&asked)
		x.markCreated(nil)
		e.mu.Lock()
		previous := e.executing[row.Ref]
		e.executing[row.Ref] = x
		e.mu.Unlock()
		if previous != nil {
			previous.halt(errSuperseded)
		}
		executions[i] = x
		go x.resume(row)
	}
	return claimed, executions, nil
}

var errSuperseded = errors.New("saga: the run was claimed again")

// alarm is the time at which Work next looks for due runs.
type alarm struct {
	changed chan struct{}
	eager   atomic.Pointer[time.Time] // until then, look often

	mu sync.Mutex
	at time.Time
}

// set brings the alarm forward to d from now.
func (a *alarm) set(d time.Duration) {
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

// expect makes Work look often for a second, since a run is about to appear
// when a transaction that the engine cannot see commits.
func (a *alarm) expect() {
	a.eager.Store(new(time.Now().Add(time.Second)))
	a.set(2 * time.Millisecond)
}

func (a *alarm) reset(d time.Duration) {
	if until := a.eager.Load(); until != nil && time.Now().Before(*until) {
		d = min(d, 10*time.Millisecond+(time.Second-time.Until(*until))/4)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Now().Add(d)
}

// wait reports false if ctx ends before the alarm goes off.
func (a *alarm) wait(ctx context.Context) bool {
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
