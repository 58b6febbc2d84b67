package saga

import (
	"context"
	"errors"
	"time"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/records"
)

const claimBatch = 256

// Work executes the runs of this engine's sagas as they come due: retries,
// timers, signalled runs and those that a dead process left. It also reports
// the store's gauges. It rides out errors of the store, and returns when ctx
// ends or the engine stops. Runs that it began go on until Stop.
func (e *Engine) Work(ctx context.Context) {
	if !e.addWork() {
		return
	}
	defer e.busy.Done()
	e.working.Add(1)
	defer e.working.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.draining, cancel)()
	defer e.observer.Gauges(e.names, e.countAll)()

	if len(e.names) == 0 {
		<-ctx.Done()
		return
	}
	var announced time.Time
	for failing := false; e.slots.Acquire(ctx, 1) == nil; {
		e.alarm.Reset(e.config.Poll)
		err := e.claimDue()
		if err == nil && time.Since(announced) > records.AnnounceEvery {
			if err = records.Announce(ctx, e.store, e.names); err == nil {
				announced = time.Now()
			}
		}
		if err != nil && !failing && ctx.Err() == nil {
			e.config.Logger.Warn("folio: the store is failing; will keep trying", "error", err)
		}
		failing = err != nil
		if !e.alarm.Wait(ctx) {
			return
		}
	}
}

// claimDue takes as many due runs as there are free slots, given one slot.
func (e *Engine) claimDue() error {
	slots := 1
	for slots < claimBatch && e.slots.TryAcquire(1) {
		slots++
	}
	// An interrupted claim could leave runs leased to nobody, so it is not
	// made on Work's context.
	claimed, executions, err := e.claim(e.alive, driver.Claim{Sagas: e.names, Limit: slots}, true)
	e.slots.Release(int64(slots - len(executions)))
	switch {
	case err != nil:
		return err
	case len(executions) == slots:
		e.alarm.Set(0)
	case !claimed.Next.IsZero():
		e.alarm.Set(claimed.Next.Sub(claimed.Now))
	}
	return nil
}

// claimOne executes one run if it is due, and takes over the caller's slot.
func (e *Engine) claimOne(ctx context.Context, row *driver.StoredRun, slot bool) *execution {
	if e.sagas[row.Saga] != nil && e.addWork() {
		defer e.busy.Done()
		// A failure is the same as losing the race: the caller looks again.
		_, executions, _ := e.claim(ctx, driver.Claim{Sagas: []string{row.Saga}, ID: row.ID, Limit: 1}, slot)
		if len(executions) > 0 {
			return executions[0]
		}
	}
	if slot {
		e.slots.Release(1)
	}
	return nil
}

func (e *Engine) claim(ctx context.Context, claim driver.Claim, slot bool) (driver.Claimed, []*execution, error) {
	claim.Lease = e.config.Lease
	asked := time.Now()
	claimed, err := e.store.Claim(ctx, claim)
	if err != nil {
		return claimed, nil, err
	}
	executions := make([]*execution, len(claimed.Runs))
	for i, row := range claimed.Runs {
		x := e.newExecution(row, slot)
		x.writer = e.store.Claimed(e.alive, x.owner(), &row, asked)
		if previous := e.local.Update(row.Ref, func(*execution) *execution { return x }); previous != nil {
			previous.writer.Halt(errSuperseded)
		}
		executions[i] = x
		go x.resume()
	}
	return claimed, executions, nil
}

var errSuperseded = errors.New("saga: the run was claimed again")
