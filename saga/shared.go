package saga

import (
	"bytes"
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/folio/folio/saga/driver"
)

// claim is the record by which runs share a keyed step. It is written with the
// first attempt and with the outcome, and outlives pruning.
type claim struct {
	State       string         `json:"state"`
	Run         RunID          `json:"run"`
	Owner       Ref            `json:"owner"` // the outermost run that could undo it
	Fingerprint []byte         `json:"fingerprint"`
	Undoable    bool           `json:"undoable,omitzero"`
	Final       bool           `json:"final,omitzero"`
	Span        string         `json:"span,omitzero"`
	Result      jsontext.Value `json:"result,omitzero"`
}

const (
	claimTaken  = "taken"
	claimDone   = "done"
	claimFree   = "free" // it did not happen, so another run may try
	claimUndone = "undone"
)

var claims = Table[claim]{Name: "folio.steps"}

func (s *step) claimKey() string { return s.name + separator + s.key }

type takenError struct{ claim }

func (e *takenError) Error() string { return "another run has this step's key; return this error" }

func (a *activation) claimKey(tx *Tx) error {
	c, found, err := claims.get(tx, a.step.claimKey())
	if err != nil {
		return err
	}
	if found && c.State != claimFree && c.Run != a.x.id {
		return &takenError{c}
	}
	return a.x.share(tx, a.step, claim{State: claimTaken})
}

// share publishes the state of a keyed step, unless another run has its key.
func (x *execution) share(tx *Tx, s *step, c claim) error {
	if s.fingerprint == nil {
		return nil
	}
	old, found, err := claims.get(tx, s.claimKey())
	if err != nil || found && old.State != claimFree && old.Run != x.id {
		return err
	}
	c.Run, c.Owner, c.Fingerprint = x.id, x.owner(), s.fingerprint
	return claims.put(tx, s.claimKey(), c)
}

func (x *execution) owner() Ref {
	if ancestors := x.journal.start.Ancestors; len(ancestors) > 0 {
		return ancestors[0]
	}
	return x.ref
}

// borrow settles a step from another run's claim on its key.
func (a *activation) borrow(seen *claim) error {
	x, s := a.x, a.step
	// The owner is read first: once it has finished, its claim cannot change.
	owner, err := persist(x, func(ctx context.Context) (driver.StoredRun, error) { return x.engine.store.find(ctx, seen.Owner) })
	if err != nil {
		return err
	}
	var c claim
	err = x.commit(&change{update: func(tx *Tx) (err error) {
		if c, _, err = claims.get(tx, s.claimKey()); err == nil && c.State == claimTaken {
			return tx.Wait(time.Hour)
		}
		return err
	}})
	by := "the run " + c.Owner.Key + " of saga " + c.Owner.Saga
	var cause *Error
	switch {
	case x.haltCause() != nil:
		return x.haltCause()
	case c.State == claimFree || c.Run != seen.Run && err == nil:
		return nil // try again
	case c.State == claimTaken:
		cause = classify(err)
		cause.Code, cause.Message = codeKeyBusy, by+" is at work on the key "+s.key
	case err != nil:
		cause = parkf(codeBadValue, "%v", err)
	case c.State == claimUndone:
		cause = parkf(codeKeySpent, "the key %s is spent: %s did this step and undid it", s.key, by).as(KindRejected)
	case !a.anyInput && !bytes.Equal(c.Fingerprint, s.fingerprint) && !a.value.Matches(c.Fingerprint):
		cause = parkf(codeConflict, "%s used the key %s with other input", by, s.key)
	case c.Undoable && !owner.State.Finished():
		cause = parkf(codeKeyHeld, "%s holds the key %s and could still undo it", by, s.key)
	default:
		x.later(&change{events: a.declare(event{
			Type: eventResult, At: x.engine.now(), Step: s.id, Span: c.Span,
			Borrowed: true, Final: c.Final && a.run.undoing == nil, payload: c.Result,
		})})
		return nil
	}
	a.record(cause, false)
	return nil
}
