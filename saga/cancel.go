package saga

import (
	"context"
	"errors"
	"fmt"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
)

// cancelRequest waits in a record for the run's owner, who alone may write the
// journal of a run that is executing.
type cancelRequest struct {
	Action
	At     instant `json:"at"`
	Closes bool    `json:"closes,omitzero"`
}

var cancelRequests = Table[[]cancelRequest]{Name: "folio.cancels"}

// Cancel asks a run to stop and undo its steps, and returns once the request
// is durable. It interrupts a running attempt: at once in this process, within
// a third of the lease in another. A run can still finish before it notices.
//
// Nothing is undone while an outcome is unknown, or past a point of no return:
// the run parks instead. Cancelling a run that is parked past a point of no
// return ends it, with every step left as it is.
func (e *Engine) Cancel(ctx context.Context, saga string, key keys.Key, action Action) error {
	row, err := e.lookUp(ctx, saga, key)
	if err = errors.Join(action.check(), err); err != nil {
		return err
	}
	if row.State.Finished() {
		return fmt.Errorf("%w: %s is already %s", ErrState, row.Key, row.State)
	}
	sum, err := summaryOf(&row)
	if err != nil {
		return err
	}
	closes := row.State == Parked && sum.Err != nil && sum.Err.Code == codeNoReturn
	return e.requestCancel(ctx, &row, cancelRequest{Action: action, Closes: closes}, true)
}

func (e *Engine) requestCancel(ctx context.Context, row *driver.StoredRun, request cancelRequest, again bool) error {
	err := e.Update(ctx, func(tx *Tx) error {
		requests, _, err := cancelRequests.Get(tx, row.ID.String())
		if err != nil || len(requests) > 0 && !again {
			return err
		}
		request.At = e.now()
		tx.wake = append(tx.wake, row.ID)
		return cancelRequests.Put(tx, row.ID.String(), append(requests, request))
	})
	if err != nil {
		return err
	}
	e.mu.Lock()
	x := e.executing[row.Ref]
	e.mu.Unlock()
	if x != nil && x.listening.Load() {
		_ = x.checkCancel() // if the store fails, the run hears of it when it is next claimed
	}
	return nil
}

func (r *cancelRequest) event(n int) event {
	return event{Type: eventCancel, At: r.At, By: r.By, Why: r.Why, Closes: r.Closes, Request: n}
}

// checkCancel moves new requests to cancel into the journal, and interrupts
// the attempts under way.
func (x *execution) checkCancel() error {
	found, err := persist(x, func(ctx context.Context) (map[string][]cancelRequest, error) {
		return cancelRequests.Read(WithTenant(ctx, x.ref.Tenant), x.engine, x.id.String())
	})
	requests := found[x.id.String()]

	x.mu.Lock()
	defer x.mu.Unlock()
	for j := &x.journal; j.cancels < len(requests); {
		ev := requests[j.cancels].event(j.cancels + 1)
		if x.began != 0 {
			// Steps that the function has already passed are dealt with by
			// another stretch, straight after this one.
			x.woken.Store(true)
		} else {
			j.revive(&ev)
		}
		j.apply(&ev)
		x.deferred = append(x.deferred, &change{events: []*event{&ev}})
		for f := range x.flights {
			if f.forward {
				f.interrupt()
			}
		}
	}
	return err
}
