package saga

import (
	"bytes"
	"cmp"
	"sync/atomic"
	"time"

	"github.com/folio/folio/keys"
)

// Run is a saga's function's access to its run. It belongs to one goroutine:
// Each gives every parallel branch its own.
type Run struct {
	x       *execution
	key     keys.Key
	branch  string
	depth   int
	undoing *step // the step that this branch compensates

	busy    atomic.Bool
	closed  atomic.Bool
	held    error // once set, every step of the branch returns it
	ignored int   // calls that it has made since
	repeats int   // steps in a row that it had reached before
}

// A function that goes round without getting anywhere is stopped after so many turns.
const (
	maxIgnored = 1000
	maxRepeats = 100_000
)

// Key returns the run's business key. In a branch of Each it is the child of
// that key for the branch's item.
func (r *Run) Key() keys.Key { return r.key }

// Tenant returns the run's tenant.
func (r *Run) Tenant() string { return r.x.ref.Tenant }

// StartedAt returns when the run was started, in UTC on the store's clock. It
// is the same in every replay, unlike time.Now.
func (r *Run) StartedAt() time.Time { return r.x.id.StartedAt() }

// Cause returns, in an undo, the rejection or the cancel that is being answered.
func (r *Run) Cause() error {
	if r.undoing == nil {
		return nil
	}
	return r.x.stopCause()
}

// enter claims the branch for one call. The caller ends it with leave.
func (r *Run) enter() error {
	if r.closed.Load() || !r.busy.CompareAndSwap(false, true) {
		return r.x.park(errConcurrent())
	}
	if r.held != nil {
		r.leave()
		if r.ignored++; r.ignored > maxIgnored {
			panic(r.held) // guard recovers it, and the branch ends for that reason
		}
		return r.held
	}
	return nil
}

func (r *Run) leave() { r.busy.Store(false) }

// close ends the branch when its function has returned.
func (r *Run) close() {
	if r.closed.Store(true); r.busy.Load() {
		r.x.halt(errConcurrent())
	}
}

func errConcurrent() *Error {
	return parkf(codeConcurrent, "a *saga.Run was used from two goroutines, or outside its own function; use saga.Each, and the Run that it passes")
}

// hold makes the branch remember why it cannot go on, so that code which
// swallows the error reaches no further effect.
func (r *Run) hold(err error) error {
	r.held = err
	return err
}

// fail parks the branch for a cause that is found afresh on every resume.
func (r *Run) fail(cause *Error) error {
	if err := r.enter(); err != nil {
		return err
	}
	defer r.leave()
	return r.hold(r.interrupt(cause))
}

// Raise makes an error of the function's own code count as a step's does, for
// code that is called by sagas and must not depend on their passing it up. Nil
// and a rejection are returned as they are. Later suspends the run, any other
// error parks it, and every later step of the branch returns the same.
func (r *Run) Raise(err error) error {
	if err == nil {
		return nil
	}
	if cause := classify(err); cause.Kind != KindRejected {
		return r.fail(cause)
	}
	return err
}

// interrupt suspends or parks the run for an error that no step has recorded. A
// run that has stopped needs neither, once it has reached every step to undo.
func (r *Run) interrupt(cause *Error) error {
	x := r.x
	x.mu.Lock()
	defer x.mu.Unlock()
	switch j := &x.journal; {
	case r.undoing == nil && j.stop != nil && x.ahead == 0:
		return j.stop
	case cause.Kind != KindLater:
		cause = sagaFailure(cause)
	case j.delays+1 >= Retry{}.attempts():
		cause = parkf(codeExhausted, "the saga's function has asked for more time %d times; the last: %v", j.delays+1, cause)
	default:
		x.delayed = cmp.Or(x.delayed, cause)
		x.due = earliest(x.due, x.engine.now().add(max(cause.After, Retry{}.delay(j.delays+1))))
		return errSuspended
	}
	x.parked = cmp.Or(x.parked, cause)
	return cause
}

func (x *execution) park(cause *Error) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.parked = cmp.Or(x.parked, cause)
	return cause
}

var errSuspended = &Error{Kind: KindPending, Message: "the run is waiting, and will go on by itself; return this error"}

func (x *execution) suspend(until instant) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.due = earliest(x.due, until)
	return errSuspended
}

// reach returns the state of a step, new or recorded, if the branch may call it.
func (r *Run) reach(op *operation) (*step, error) {
	x, j := r.x, &r.x.journal
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.halted != nil {
		return nil, x.halted
	}
	name := stepName{op.name, op.key.String(), op.undo}
	s := j.named[name]
	var cause *Error
	switch {
	case s != nil && s.reached == nil:
		if x.unreached[s.branch]--; !isUndoBranch(s.branch) {
			x.ahead--
		}
		s.reached, r.repeats = op.input, 0
	case s != nil && j.stop != nil && r.undoing == nil:
		// The function goes on only to reach the steps that are to be undone.
		if r.repeats++; x.ahead == 0 || r.repeats > maxRepeats {
			return nil, j.stop
		}
	case s != nil && s.abandoned && r.undoing != nil && !s.reachedInUndo:
	case s != nil:
		r.repeats++
		cause = op.repeated(s.reached, r.repeats)
	case j.stop != nil && r.undoing == nil && op.inserted && x.unreached[r.branch] > 0:
		// It must not happen, but the function must get to the steps to undo.
		return &step{stepName: name, result: []byte("null")}, nil
	case j.stop != nil && r.undoing == nil:
		return nil, j.stop
	case x.unreached[r.branch] > 0 && !op.inserted:
		skipped := j.first(func(s *step) bool { return s.reached == nil && s.branch == r.branch })
		cause = parkf(codeDrift, "the code asks for step %s with key %s, but the run has recorded step %s with key %s, which it did not ask for",
			name.name, name.key, skipped.name, skipped.key)
	case len(j.steps) >= maxSteps:
		cause = parkf(codeLimit, "a run is limited to %d steps", maxSteps)
	default:
		s = &step{stepName: name, id: j.lastID + 1, branch: r.branch, input: op.input, fingerprint: op.fingerprint, reached: op.input}
		j.add(s)
		r.repeats = 0
	}
	if cause != nil {
		cause.Step = op.name
		x.parked = cmp.Or(x.parked, cause)
		return nil, cause
	}
	s.reachedInUndo = s.reachedInUndo || r.undoing != nil
	return s, nil
}

// repeated returns why a step that was reached before, with the given input,
// cannot simply give its outcome again.
func (op *operation) repeated(input []byte, repeats int) *Error {
	const remedy = "give each turn a step of its own: another name, or a Key that differs, with Private if no other run shares it"
	switch {
	case op.value == nil:
		return parkf(codeKeyRepeated, "it was reached twice, and would not happen again; "+remedy)
	case !op.anyInput && !bytes.Equal(input, op.input) && !op.value.Equals(input):
		return parkf(codeKeyRepeated, "it was reached twice with the key %s and different input; "+remedy, op.key)
	case repeats > maxRepeats:
		return parkf(codeKeyRepeated, "the saga goes round on results that cannot change; "+remedy)
	}
	return nil
}

// first returns the earliest step that matches.
func (j *journal) first(match func(*step) bool) (found *step) {
	for _, s := range j.steps {
		if (found == nil || s.id < found.id) && match(s) {
			found = s
		}
	}
	return found
}

// strays deals with recorded steps that the code no longer asks for. It lets
// go of their keys, unless the run cannot honestly end without them.
func (x *execution) strays(unwinding bool) *Error {
	x.mu.Lock()
	var free []*step
	lost := x.journal.first(func(s *step) bool {
		return s.reached == nil && !s.undo && (!s.finished() && s.inDoubt() || unwinding && s.undoable && !s.undone) &&
			(!unwinding || !isUndoBranch(s.branch))
	})
	for _, s := range x.journal.steps {
		if s.reached == nil && s.holdsKey() && !s.finished() && !isUndoBranch(s.branch) {
			free = append(free, s)
		}
	}
	x.mu.Unlock()
	if lost != nil {
		return parkf(codeDrift, "the run has recorded step %s with key %s, which the code no longer asks for", lost.name, lost.key)
	}
	for _, s := range free {
		x.later(&change{update: func(tx *Tx) error { return x.share(tx, s, claim{State: claimFree}) }})
	}
	return nil
}

// postpone suspends a branch whose function has returned Later.
func (r *Run) postpone(err error) {
	if err == nil || r.held != nil {
		return
	}
	if cause := classify(err); cause.Kind == KindLater {
		r.held = r.interrupt(cause)
	}
}
