package saga

import (
	"maps"
	"slices"
	"time"
)

// declare puts the step's declaration before its first event.
func (a *activation) declare(ev event) []*event {
	s := a.step
	if s.recorded {
		return []*event{&ev}
	}
	first := event{Type: eventStep, At: ev.At, Step: s.id, Name: s.name, Branch: s.branch, Undo: s.undo, Shared: s.fingerprint, Keep: a.keep, payload: s.input}
	if s.key != a.x.ref.Key {
		first.Key = s.key
	}
	return []*event{&first, &ev}
}

func (a *activation) track(tx *Tx, call *Call, result []byte, cause *Error) error {
	if !a.tracks {
		return nil
	}
	return a.code.track(tx, call, result, cause)
}

// succeed records a result, if it can be stored.
func (a *activation) succeed(call *Call, result []byte) {
	x, s := a.x, a.step
	if s.fingerprint != nil {
		if err := checkResult("the result of a step with a Key", result); err != nil {
			a.code.discard()
			a.fail(unstorable(err))
			return
		}
	}
	undoable := call.undoable && a.run.undoing == nil
	ev := event{Type: eventResult, At: x.engine.now(), Step: s.id, Undoable: undoable, payload: result}
	ev.Final = call.final && !undoable && a.run.undoing == nil
	c := &change{events: a.declare(ev)}
	if a.tracks || s.fingerprint != nil {
		shared := claim{State: claimDone, Undoable: undoable, Final: call.final, Span: s.span, Result: result}
		c.update = func(tx *Tx) error {
			if err := x.share(tx, s, shared); err != nil {
				return err
			}
			return a.track(tx, call, result, nil)
		}
	}
	x.later(c)
}

// fail records an error as the step's latest outcome, and tells Track.
func (a *activation) fail(cause *Error) { a.record(cause, a.step.attempts > 0) }

func (a *activation) record(cause *Error, tell bool) {
	x, s, now := a.x, a.step, a.x.engine.now()
	cause.Step, cause.step, cause.Unknown = a.name, s.id, a.doubts(cause, now)
	ev := event{Type: eventError, At: now, Step: s.id, Err: cause, Own: cause.own, Watches: slices.Sorted(maps.Keys(cause.watched))}
	lookUp := s.flying != nil && s.flying.Type == eventFind
	switch {
	case cause.isOwn(codeCrash), cause.isOwn(codeDidNotHappen):
	case cause.Kind == KindPending && cause.After <= 0 && !a.child:
		ev.Due = now.add(a.retry.delay(1)) // it uses up no attempt, so nothing else would slow it
	case cause.Kind == KindPending:
		ev.Due = now.add(max(cause.After, time.Microsecond))
	case cause.Kind != KindUnknown && cause.Kind != KindLater:
	case lookUp:
		ev.Due = now.add(max(cause.After, a.retry.delay(s.misses+1)))
	case cause.After == 0 && a.interrupted(): // it was cut short, which is no reason to back off
	case s.flying == nil, cause.isOwn(codeNotSent), s.failures+1 < a.retry.attempts():
		ev.Due = now.add(max(cause.After, a.retry.delay(s.failures+1)))
	}
	if cause.Kind != KindPending && cause.After > 0 {
		x.engine.gates.hold(a.limit, cause.After)
	}

	frees := s.holdsKey() && cause.Kind == KindRejected && !cause.Unknown
	call, watched := a.newCall(0), cause.watched
	cause.watched = nil
	x.later(&change{events: a.declare(ev), update: func(tx *Tx) error {
		if frees {
			if err := x.share(tx, s, claim{State: claimFree}); err != nil {
				return err
			}
		}
		if tell {
			if err := a.track(tx, call, nil, cause); err != nil {
				return err
			}
		}
		return x.watch(tx, s, watched)
	}})
	a.looked, a.changed = true, false
}

// doubts reports whether the step may have happened, given a new error.
func (a *activation) doubts(cause *Error, now instant) bool {
	s := a.step
	attempted := s.flying != nil && s.flying.Type == eventAttempt
	switch {
	case cause.isOwn(codeDidNotHappen):
		return false
	case attempted && (cause.Kind == KindUnknown || cause.Kind == KindDuplicate):
		return true
	case attempted && cause.Kind == KindParked && cause.Unknown:
		return true
	case attempted && a.repeatable() && !cause.isOwn(codeNotSent):
		return false
	case cause.Kind == KindRejected && cause.Settles && attempted:
		// It is the key's stored answer only where and while the key is kept.
		return s.doubt != 0 && (s.moved || s.expires != 0 && now >= s.expires)
	case cause.Kind == KindRejected && cause.Settles && s.flying != nil:
		return false
	}
	return s.doubt != 0
}

// interrupted reports that Stop or a cancel has cut the run's attempts short.
func (a *activation) interrupted() bool {
	stop := a.x.stopCause()
	return a.x.engine.alive.Err() != nil || stop != nil && stop.Kind == KindCancelled && a.run.undoing == nil && !a.repeatable()
}
