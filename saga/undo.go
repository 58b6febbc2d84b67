package saga

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/folio/folio/keys"
)

const undoBranch = "undo:"

func isUndoBranch(branch string) bool { return strings.HasPrefix(branch, undoBranch) }

// unwind undoes the finished steps of a stopped run, the latest first. The
// saga's function has just replayed them, and no step is in doubt.
func (x *execution) unwind(key keys.Key) *ending {
	x.mu.Lock()
	j := &x.journal
	final, closes, done := j.final, j.closes, slices.Clone(j.done)
	x.mu.Unlock()

	if cause := x.strays(final == nil); cause != nil {
		return &ending{state: Parked, err: cause}
	}
	if final != nil {
		return x.pastNoReturn(final, closes)
	}
	for _, s := range slices.Backward(done) {
		if s.undoable && !s.undone {
			if x.undo(s, key); !s.undone {
				return x.interruption()
			}
		}
	}
	cause := x.stopCause()
	if cause.Kind == KindCancelled {
		return &ending{state: Cancelled, err: cause}
	}
	return &ending{state: Rejected, err: cause}
}

func (x *execution) pastNoReturn(final *step, closes bool) *ending {
	stop := x.stopCause()
	if stop.Ends {
		return &ending{state: Rejected, err: stop}
	}
	cause := parkf(codeNoReturn, "%v; nothing was undone, since step %s with key %s cannot be", stop, final.name, final.key)
	cause.Step, cause.step, cause.Detail = stop.Step, stop.step, stop.Detail
	if closes {
		return &ending{state: Cancelled, err: cause.as(KindCancelled)}
	}
	return &ending{state: Parked, err: cause}
}

// undo runs one step's compensation as a branch of its own. If that does not
// finish, the execution has been told why.
func (x *execution) undo(s *step, key keys.Key) {
	if s.compensate == nil {
		_ = x.park(parkf(codeDrift, "step %s with key %s was done with an undo, which the code no longer has", s.name, s.key))
		return
	}
	r := &Run{x: x, key: key, branch: undoBranch + strconv.Itoa(s.id), undoing: s}
	began := time.Now()
	err := guard(func() error { return s.compensate(r) })
	r.close()
	if r.postpone(err); err == nil {
		err = r.held
	}
	if err == nil && x.interruption() == nil && x.haltCause() == nil {
		x.later(&change{
			events: []*event{{Type: eventUndone, At: x.engine.now(), Step: s.id}},
			update: func(tx *Tx) error { return x.share(tx, s, claim{State: claimUndone}) },
		})
	} else if err != nil && r.held == nil {
		inner := classify(err)
		cause := parkf(codeUndo, "step %s could not be undone: %v", s.name, inner)
		cause.Step, cause.step, cause.Detail = inner.Step, inner.step, inner.Detail
		err = x.park(cause)
	}
	x.engine.watch.compensated(x, s, began, err)
}
