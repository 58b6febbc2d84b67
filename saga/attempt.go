package saga

import (
	"context"
	"errors"
	"time"
)

// attempt makes one call of the step, after writing that it will.
func (a *activation) attempt(call *Call, destination string) error {
	x, s, now := a.x, a.step, a.x.engine.now()
	ctx, land := a.takeOff(call, false)
	defer land()
	ctx, span := x.engine.watch.attempting(ctx, a, call.Attempt, false)

	ev := event{Type: eventAttempt, At: now, Step: s.id, Destination: destination, Expires: a.expiry(now), Span: spanText(span.SpanContext())}
	if a.timeout > 0 {
		ev.Deadline = now.add(a.timeout)
	}
	call.intent = &change{events: a.declare(ev)}
	if claims := s.fingerprint != nil && !s.holdsKey(); claims || a.tracks {
		call.intent.update = func(tx *Tx) error {
			if claims {
				if err := a.claimKey(tx); err != nil {
					return err
				}
			}
			return a.track(tx, call, nil, nil)
		}
	}

	var result []byte
	var err error
	if !a.local && call.announce() == nil {
		if err = x.confirmLease(ctx); err != nil {
			err = &Error{Kind: KindLater, Code: codeNotSent, Message: "not sent: " + err.Error()}
		}
	}
	began := time.Now()
	if err == nil && call.refusal == nil {
		err = guard(func() (err error) {
			result, err = a.code.call(ctx, call, false)
			return err
		})
		_ = call.announce() // a refusal is kept in call
	}
	call.over.Store(true)
	a.leaveGate(time.Since(began))

	if halted := x.haltCause(); halted != nil {
		span.end(&Error{Kind: KindUnknown, Code: "lease_lost"})
		return halted
	}
	if call.refusal != nil {
		a.code.discard()
		return a.refused(call.refusal, span)
	}
	if err != nil {
		span.end(a.fail(classify(err)))
		return nil
	}
	span.end(a.succeed(call, result))
	return nil
}

// refused handles an attempt that was never made, because another run has the
// step's key or Track said no.
func (a *activation) refused(refusal error, span *attemptSpan) error {
	if taken, ok := errors.AsType[*takenError](refusal); ok {
		err := a.borrow(&taken.claim)
		span.endShared(a.step)
		return err
	}
	cause := classify(refusal)
	if cause.Kind == KindUnknown || cause.Kind == KindDuplicate {
		cause.Kind, cause.Code = KindParked, codeTrack
	}
	span.end(a.record(cause, false))
	return nil
}

// lookUp asks the other side what became of an unknown attempt.
func (a *activation) lookUp(call *Call) {
	x, s, now := a.x, a.step, a.x.engine.now()
	ctx, land := a.takeOff(call, true)
	defer land()
	ctx, span := x.engine.watch.attempting(ctx, a, s.finds+1, true)
	x.later(&change{events: []event{{Type: eventFind, At: now, Step: s.id, Span: spanText(span.SpanContext())}}})

	var result []byte
	began := time.Now()
	err := guard(func() (err error) {
		result, err = a.code.call(ctx, call, true)
		return err
	})
	call.over.Store(true)
	a.leaveGate(time.Since(began))
	switch {
	case err == nil:
		span.end(a.succeed(call, result))
	case errors.Is(err, ErrNotFound):
		ev := event{Type: eventAbsent, At: x.engine.now(), Step: s.id}
		if now < s.deadline {
			ev.Due = s.deadline // the last attempt could still land, so ask again then
		}
		x.later(&change{events: []event{ev}})
		span.endAbsent()
	default:
		cause := classify(err)
		if cause.Kind == KindRejected && !cause.Settles || cause.Kind == KindDuplicate {
			cause.Kind = KindParked
		}
		span.end(a.fail(cause))
	}
}

// takeOff returns the context of one call of the user's code.
func (a *activation) takeOff(call *Call, find bool) (ctx context.Context, land func()) {
	f := &flight{step: a.step, forward: !find && a.run.undoing == nil, cancels: call.cancels}
	if a.timeout > 0 {
		f.deadline = time.Now().Add(a.timeout)
		ctx, f.interrupt = context.WithDeadline(a.x.scope, f.deadline)
	} else {
		ctx, f.interrupt = context.WithCancel(a.x.scope)
	}
	return ctx, a.x.takeOff(f)
}

// expiry returns when the key stops guarding a resend. Its lifetime counts from
// the first request that the other side may still remember, whatever the answer.
func (a *activation) expiry(now instant) instant {
	s := a.step
	if a.lifetime == 0 {
		return 0
	}
	if s.expires != 0 && (s.doubt != 0 || now < s.sent.add(a.lifetime)) {
		return s.expires
	}
	return now.add(a.lifetime - max(a.lifetime/24, a.timeout))
}
