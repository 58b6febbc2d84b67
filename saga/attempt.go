package saga

import (
	"context"
	"errors"
	"time"

	"github.com/folio/folio/saga/internal/hook"
)

// attempt makes one call of the step, after writing that it will.
func (a *activation) attempt(call *Call, destination string) error {
	x, s, now := a.x, a.step, a.x.engine.now()
	ctx, land := a.takeOff(call, false)
	defer land()
	ctx, span := x.engine.watch.attempting(ctx, a, call.Attempt, false)

	ev := event{Type: eventAttempt, At: now, Step: s.id, Destination: destination, Scoped: true, Expires: a.expiry(now), Span: spanText(span.SpanContext())}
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
			err = ownError(KindLater, codeNotSent, "not sent: "+err.Error())
		}
	}
	began := time.Now()
	if err == nil && call.refusal == nil {
		err = guard(func() (err error) {
			result, err = a.invoke(ctx, call, false)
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
		a.fail(classify(err))
		span.end(a.step.err)
		return nil
	}
	a.succeed(call, result)
	span.end(a.step.err)
	return nil
}

// invoke calls the user's code, through sagatest if that is the store.
func (a *activation) invoke(ctx context.Context, call *Call, find bool) ([]byte, error) {
	test, ok := a.x.engine.config.Store.(hook.Interceptor)
	if !ok {
		return a.code.call(ctx, call, find)
	}
	return test.Intercept(ctx, hook.Call{
		Saga: call.Run.Saga, RunKey: call.Run.Key, Step: a.name, Key: a.step.key, CallKey: call.Key.String(), Undo: a.undo, Input: a.step.input,
		Find: find, Local: a.local, Child: a.child, Undoing: a.run.undoing != nil,
	}, func(ctx context.Context) ([]byte, error) { return a.code.call(ctx, call, find) })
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
	a.record(cause, false)
	span.end(a.step.err)
	return nil
}

// lookUp asks the other side what became of an unknown attempt.
func (a *activation) lookUp(call *Call) {
	x, s, now := a.x, a.step, a.x.engine.now()
	ctx, land := a.takeOff(call, true)
	defer land()
	ctx, span := x.engine.watch.attempting(ctx, a, s.finds+1, true)
	x.later(&change{events: []*event{{Type: eventFind, At: now, Step: s.id, Span: spanText(span.SpanContext())}}})

	var result []byte
	began := time.Now()
	err := guard(func() (err error) {
		result, err = a.invoke(ctx, call, true)
		return err
	})
	call.over.Store(true)
	a.leaveGate(time.Since(began))
	switch {
	case err == nil:
		a.succeed(call, result)
		span.end(a.step.err)
	case errors.Is(err, ErrNotFound) && !errors.Is(err, ErrNotStored):
		ev := event{Type: eventAbsent, At: x.engine.now(), Step: s.id}
		if now < s.deadline {
			ev.Due = s.deadline // the last attempt could still land, so ask again then
		}
		x.later(&change{events: []*event{&ev}})
		span.endAbsent()
	default:
		cause := classify(err)
		if cause.Kind == KindRejected && !cause.Settles || cause.Kind == KindDuplicate {
			cause.Kind = KindParked
		}
		a.fail(cause)
		span.end(a.step.err)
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
