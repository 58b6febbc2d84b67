package saga

import (
	"context"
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
// is durable. The run then never completes. A running attempt is interrupted:
// at once in this process, within a third of the lease in another.
//
// Nothing is undone while an outcome is unknown, or past a point of no return:
// the run parks instead. Cancelling a run that is parked past a point of no
// return ends it, with every step left as it is. Any other second cancel is
// ErrState.
func (e *Engine) Cancel(ctx context.Context, saga string, key keys.Key, action Action) error {
	var ref Ref
	err := e.operate(ctx, saga, key, action, func(tx *Tx, s *situation) error {
		closes := s.row.State == Parked && s.released.Err != nil && s.released.Err.Code == codeNoReturn
		if s.cancelled() && !closes {
			return s.refuse("has been cancelled already")
		}
		ref = s.row.Ref
		return requestCancel(tx, s.row.ID, cancelRequest{Action: action, Closes: closes})
	})
	if err != nil {
		return err
	}
	// A run that the request has woken cannot complete, so this one had already.
	row, err := e.store.find(ctx, ref)
	if row.State == Completed {
		return fmt.Errorf("%w: %s completed just before it could be cancelled", ErrState, ref.Key)
	}
	e.deliverCancel(ref)
	return err
}

// cancelChild cancels a run for its parent, unless somebody has.
func (e *Engine) cancelChild(ctx context.Context, row *driver.StoredRun, action Action) error {
	defer e.deliverCancel(row.Ref)
	return e.Update(ctx, func(tx *Tx) error {
		requests, _, err := cancelRequests.Get(tx, row.ID.String())
		if err != nil || len(requests) > 0 {
			return err
		}
		return requestCancel(tx, row.ID, cancelRequest{Action: action})
	})
}

func requestCancel(tx *Tx, id RunID, request cancelRequest) error {
	requests, _, err := cancelRequests.Get(tx, id.String())
	if err != nil {
		return err
	}
	request.At, tx.wake = instantOf(tx.Now()), append(tx.wake, id)
	return cancelRequests.Put(tx, id.String(), append(requests, request))
}

// deliverCancel tells a run that this process executes of a new request.
func (e *Engine) deliverCancel(ref Ref) {
	e.mu.Lock()
	x := e.executing[ref]
	e.mu.Unlock()
	if x != nil && x.listening.Load() {
		_ = x.checkCancel() // if the store fails, the run hears of it when it is next claimed
	}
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
