package saga

import (
	"cmp"
	"context"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/codec"
)

// operation is one call of a step, without its types.
type operation struct {
	name        string
	key         keys.Key
	undo        bool
	input       []byte
	fingerprint []byte      // nil unless other runs can reach the step
	value       codec.Input // the input, before it is encoded; nil without a Key
	code        code

	retry             Retry
	limit             Limit
	timeout, lifetime time.Duration // no timeout only for a child

	final, inserted, anyInput, local bool
	finds, tracks, undoable, keep    bool
	child                            bool // once begun, it is seen through, also by a run that is stopping
}

// repeatable reports that another attempt is always safe and always conclusive.
func (op *operation) repeatable() bool { return op.local || op.child }

// code is the user's side of an operation.
type code interface {
	// freeze supplies the input that the other methods use.
	freeze(input []byte) error
	call(ctx context.Context, call *Call, find bool) ([]byte, error)
	// discard forgets the last call's result.
	discard()
	// settled checks a result that an operator supplied.
	settled(result []byte) ([]byte, error)
	destination(call *Call) string
	track(tx *Tx, call *Call, result []byte, cause *Error) error
	compensate(r *Run, of *operation, input, result []byte) error
}

// plainCode is the code of an operation that only does something.
type plainCode func(ctx context.Context, call *Call) ([]byte, error)

func (f plainCode) call(ctx context.Context, call *Call, _ bool) ([]byte, error) { return f(ctx, call) }
func (plainCode) freeze([]byte) error                                            { return nil }
func (plainCode) discard()                                                       {}
func (plainCode) settled(result []byte) ([]byte, error)                          { return result, nil }
func (plainCode) destination(*Call) string                                       { return "" }
func (plainCode) track(*Tx, *Call, []byte, *Error) error                         { return nil }
func (plainCode) compensate(*Run, *operation, []byte, []byte) error              { return nil }

// undoneBy returns the operation that undoes op by calling f.
func (op *operation) undoneBy(f plainCode) *operation {
	return &operation{
		name: op.name, key: op.key, undo: true, input: []byte("null"), code: f,
		retry: op.retry, limit: op.limit, timeout: op.timeout, lifetime: op.lifetime, local: op.local, child: op.child,
	}
}

// activation is a branch at work on one step.
type activation struct {
	*operation
	run  *Run
	x    *execution
	step *step

	leave   func(held time.Duration) // gives back its place under the step's limit
	looked  bool                     // the records that it waits on have been checked
	changed bool                     // and one of them has changed
}

// perform replays a step, or works on it until it has an outcome or must wait.
func (r *Run) perform(op *operation) ([]byte, error) {
	if err := r.enter(); err != nil {
		return nil, err
	}
	defer r.leave()
	s, err := r.reach(op)
	if err != nil {
		return nil, r.hold(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	if r.undoing != nil && s.rejected && s.err.isOwn(codeAbandoned) {
		// The run gave it up going forward, but an undo needs it all the same.
		r.x.mu.Lock()
		s.rejected = false
		r.x.mu.Unlock()
	}
	a := &activation{operation: op, run: r, x: r.x, step: s}
	if s.finished() {
		r.x.engine.watch.replayedStep(a)
	} else if err := a.work(); err != nil {
		return nil, r.hold(err)
	}
	if s.rejected {
		if stop := r.x.stopCause(); stop != nil && s.err.isOwn(codeAbandoned) {
			return nil, r.hold(stop)
		}
		return nil, new(*s.err)
	}
	if s.undoable && s.compensate == nil && op.undoable {
		s.compensate = func(u *Run) error {
			u.key = r.key
			return op.code.compensate(u, op, s.input, s.result)
		}
	}
	return s.result, nil
}

func (a *activation) work() error {
	defer a.leaveGate(0)
	if err := a.code.freeze(a.step.input); err != nil {
		return a.x.park(a.blame(classify(err)))
	}
	for !a.step.finished() {
		if err := a.x.haltCause(); err != nil {
			return err
		}
		if err := a.advance(); err != nil {
			return err
		}
	}
	return nil
}

// advance makes the step's next move. An error means that it has none for now.
func (a *activation) advance() error {
	x, s, now := a.x, a.step, a.x.engine.now()
	x.mu.Lock()
	stop, cancels, deadline := x.journal.stop, x.journal.cancels, x.journal.deadline
	x.mu.Unlock()
	if a.run.undoing != nil {
		stop, deadline = nil, 0
	}
	cancelled := stop != nil && stop.Kind == KindCancelled

	switch {
	case s.flying != nil:
		x.engine.watch.crashed(a)
		a.fail(ownError(KindUnknown, codeCrash, "the process that made this attempt never recorded its outcome"))
		return nil
	case s.settlement != nil:
		return a.settle(now)
	case stop != nil && s.doubt == 0 && (!a.child || s.attempts == 0):
		if !s.recorded {
			return stop
		}
		a.fail(ownError(KindRejected, codeAbandoned, "the run stopped before it happened"))
		return nil
	case s.blocked:
		return x.park(s.err)
	case stop == nil && deadline != 0 && now >= deadline:
		return x.park(a.blame(parkf(codeDeadline, "the run's deadline passed at %s", deadline.time().Format(time.RFC3339))))
	case s.due > now && !a.roused(stop != nil):
		return x.suspend(s.due)
	case x.engine.draining.Err() != nil:
		return x.suspend(now)
	}

	call := a.newCall(cancels)
	var destination string
	if err := guard(func() error { destination = driver.Clip(a.code.destination(call), 4<<10); return nil }); err != nil {
		return x.park(a.blame(classify(err).as(KindParked)))
	}
	bar, liftable := a.barred(now, destination, cancelled)
	lookUps := a.retry.attempts()
	if !liftable {
		lookUps = min(lookUps, 3) // an operator is needed anyway if it cannot be found
	}
	find := bar != nil && s.doubt != 0 && a.finds && !s.absent && s.misses < lookUps
	if bar != nil && !find && (!liftable || !s.absent) {
		a.fail(bar)
		return nil
	}
	if a.leave == nil && (!a.repeatable() || a.limit != Limit{}) {
		if err := a.enterGate(); err != nil || x.engine.now() > now.add(time.Millisecond) {
			return err // having waited, it must think again
		}
	}
	if find {
		a.lookUp(call)
		return nil
	}
	return a.attempt(call, destination)
}

// barred returns the reason, if any, why the step must not be attempted again,
// and whether a look-up that finds nothing would lift it.
func (a *activation) barred(now instant, destination string, cancelled bool) (bar *Error, liftable bool) {
	s := a.step
	last := func() string { return cmp.Or(s.answer, s.err).Error() }
	switch {
	case s.failures >= a.retry.attempts() && s.doubt == 0:
		return parkf(codeExhausted, "it has no attempts left, and none did anything; the last: %s", last()), false
	// An operator's action counts attempts afresh, but never repeats a lone one.
	case s.failures >= a.retry.attempts(), a.retry.attempts() == 1 && s.doubt != 0 && !a.repeatable():
		return parkf(codeUnknown, "it may have happened, and it has no attempts left; the last: %s", last()), false
	case s.doubt == 0 || a.repeatable():
		return nil, false
	case cancelled:
		return parkf(codeUnknown, "the run is cancelled, but this may have happened"), false
	case s.answer != nil && s.answer.Kind == KindRejected:
		return parkf(codeUnknown, "an earlier attempt may have happened, though a later one was rejected: %s", last()), false
	case s.answer != nil && s.answer.Kind == KindDuplicate:
		bar = s.answer.as(KindParked)
		bar.After = 0
		return bar, true
	case s.moved || destination != s.destination:
		return parkf(codeMoved, "it may have happened at %q, and would now go to %q", s.destination, destination), true
	case s.expires != 0 && now >= s.expires:
		return parkf(codeExpired, "it may have happened, and its key is too old to guard a resend"), true
	}
	return nil, false
}

// roused reports whether a wait is over before its time.
func (a *activation) roused(stopping bool) bool {
	s := a.step
	if stopping && a.child && s.err.Code == codeChildWaiting {
		return true
	}
	if !a.looked {
		a.looked, a.changed = true, len(s.watches) > 0 && a.x.watchedChanged(s)
	}
	return a.changed
}

// settle acts on an operator's word.
func (a *activation) settle(now instant) error {
	s := a.step
	if len(s.settlement.payload) == 0 {
		if s.doubt != 0 && now < s.deadline {
			return a.x.suspend(s.deadline) // the last attempt could still land
		}
		a.fail(ownError(KindLater, codeDidNotHappen, "settled by "+s.settlement.By+": it did not happen"))
		return nil
	}
	result, err := a.code.settled(s.settlement.payload)
	if err != nil {
		a.fail(parkf(codeBadValue, "the result that it was settled with does not fit its type: %v", err))
		return nil
	}
	a.succeed(a.newCall(0), result)
	return nil
}

// blame marks an error as this step's.
func (a *activation) blame(cause *Error) *Error {
	cause.Step, cause.step = a.name, a.step.id
	cause.Unknown = cause.Unknown || a.step.doubt != 0
	return cause
}
