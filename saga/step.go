package saga

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/codec"
)

// Step is one effect of a saga. It is a plain value, which needs no
// registering and can be shared by any sagas. Only Name and Do are required.
//
// In and Out are stored as JSON, of up to 48 MiB. The result of a step that
// has a Key is limited to 4 MiB.
type Step[In, Out any] struct {
	// Name identifies the step in the journal, together with its key.
	Name string

	// Do makes one attempt, and should pass call.Key on as an idempotency
	// key. Every attempt gets the input that the first had. An error means
	// that the effect may have happened, unless it is an *Error that says more:
	// see Reject, Later and Park.
	Do func(ctx context.Context, call *Call, in In) (Out, error)

	// Key gives the step a business key of its own, under which it takes
	// effect once across all runs. Without it, the step has its run's key and
	// belongs to that run alone, which parks if it reaches the step twice.
	Key func(In) keys.Key

	// Private makes Key only tell this run's calls apart: no other run shares
	// the step.
	Private bool

	// Undo reverses the effect when the run is rejected or cancelled. It is
	// recorded and retried as Do is, under a key of its own.
	Undo func(ctx context.Context, call *Call, in In, out Out) error

	// UndoWith is an Undo made of other steps. Set one or the other.
	UndoWith func(r *Run, in In, out Out) error

	// Find looks up an attempt whose outcome is unknown, when repeating it
	// is not allowed. It returns the result, or ErrNotFound.
	Find func(ctx context.Context, call *Call, in In) (Out, error)

	// Retry is the policy for Do, Undo and Find.
	Retry Retry

	// Timeout bounds one attempt. The default is one minute.
	Timeout time.Duration

	// Limit bounds this process's attempts.
	Limit Limit

	// Final makes the step's success a point of no return: after it, a
	// rejection parks the run and nothing is undone. An undo lifts that,
	// except when the result was borrowed from another run.
	Final bool

	// Inserted lets runs that have recorded later steps take this one, which
	// a deploy added, instead of parking for drift. In such a run that is
	// unwinding, it is not attempted and gives the zero Out.
	Inserted bool

	// AnyInput lets the key alone name the operation: the first input is
	// used, and a different one gets its result instead of a conflict.
	AnyInput bool

	// Destination describes where an attempt would go and with whose
	// credentials, without revealing them. While an earlier attempt is
	// unknown, no attempt goes to another destination without a look-up.
	Destination func(call *Call, in In) string

	// KeyLifetime is how long the other side remembers a key; zero is for
	// ever. An unknown attempt is not repeated without a look-up in the last
	// 24th of it, or the last Timeout if that is longer.
	KeyLifetime time.Duration

	// Local declares that Do changes nothing except through call.Update, and
	// that repeating it tells the truth. Its attempt then needs no commit of
	// its own, and an interrupted one is simply made again.
	Local bool

	// Keep makes Engine.Prune leave the step's input, attempts and result, as
	// the record of what was sent and what was answered.
	Keep bool

	// Track keeps records in step with the journal: what it writes commits
	// with the event that it is told of. An error before an attempt stops that
	// attempt and is its outcome; an error afterwards parks the run. Like any
	// function given a Tx, it may be called more than once for one event.
	Track func(tx *Tx, in In, progress Progress[Out]) error
}

// Progress is an event that Step.Track is told of. With neither Result nor Err,
// an attempt is about to be made.
type Progress[Out any] struct {
	Call *Call
	// Result is set when the step has succeeded, also by a look-up or by an
	// operator's word, but not when it borrows another run's result.
	Result *Out
	// Err is set for every other outcome. Its Unknown field says whether the
	// step may have happened. A step that a stopping run gives up, certain that
	// it did not happen, is rejected with the code "abandoned".
	Err *Error
}

// Call returns the step's result for this input: replayed if it has one,
// otherwise by attempting it. Return its error unless that is a rejection
// which the saga handles.
func (s Step[In, Out]) Call(r *Run, in In) (Out, error) {
	t := &typedStep[In, Out]{Step: s}
	op, err := t.operation(r, in)
	if err != nil {
		var none Out
		cause := parkf(codeBadStep, "%v", err)
		cause.Step = driver.Clip(s.Name, maxName)
		return none, r.fail(cause)
	}
	return t.perform(r, op)
}

// typedStep is one call of a Step. It converts between the step's types and
// the bytes that the engine works with, and decodes each value once.
type typedStep[In, Out any] struct {
	Step[In, Out]
	in  *In
	out *Out
}

func (t *typedStep[In, Out]) operation(r *Run, in In) (*operation, error) {
	err := errors.Join(checkName("step", t.Name), t.Retry.check(), t.Limit.check(), codec.Check[Out]())
	switch {
	case err != nil:
		return nil, err
	case t.Do == nil:
		return nil, errors.New("it has no Do")
	case t.Undo != nil && t.UndoWith != nil:
		return nil, errors.New("it has both Undo and UndoWith")
	case t.Timeout < 0 || t.KeyLifetime < 0:
		return nil, errors.New("its Timeout or KeyLifetime is negative")
	}
	op := &operation{
		name: t.Name, key: r.key, code: t,
		retry: t.Retry, timeout: cmp.Or(t.Timeout, time.Minute), limit: t.Limit, lifetime: t.KeyLifetime,
		final: t.Final, inserted: t.Inserted, anyInput: t.AnyInput, local: t.Local, keep: t.Keep,
		finds: t.Find != nil, tracks: t.Track != nil, undoable: t.Undo != nil || t.UndoWith != nil,
	}
	if op.input, err = codec.Encode(in); err != nil {
		return nil, fmt.Errorf("its input cannot be stored: %w", err)
	}
	if t.Key != nil {
		op.key, op.value = t.Key(in), codec.InputOf(in)
	}
	if t.Key != nil && !t.Private {
		op.fingerprint, err = op.value.Fingerprint()
	}
	return op, errors.Join(op.key.Err(), err)
}

func (t *typedStep[In, Out]) perform(r *Run, op *operation) (out Out, err error) {
	result, err := r.perform(op)
	if err != nil {
		return out, err
	}
	if t.out != nil {
		return *t.out, nil
	}
	if out, err = decode[Out]("result", result); err != nil {
		cause := classify(err)
		cause.Step = t.Name
		return out, r.fail(cause)
	}
	return out, nil
}

func decode[T any](what string, data []byte) (T, error) {
	v, err := codec.Decode[T](data)
	if err != nil {
		return v, parkf(codeBadValue, "the stored %s %v", what, err)
	}
	return v, nil
}

func (t *typedStep[In, Out]) freeze(input []byte) error {
	in, err := decode[In]("input", input)
	t.in = &in
	return err
}

func (t *typedStep[In, Out]) call(ctx context.Context, call *Call, find bool) ([]byte, error) {
	f := t.Do
	if find {
		f = t.Find
	}
	out, err := f(ctx, call, *t.in)
	if err != nil {
		return nil, err
	}
	result, err := codec.Encode(out)
	if err == nil {
		out, err = codec.Decode[Out](result)
	}
	if err != nil {
		return nil, unstorable(err)
	}
	t.out = &out
	return result, nil
}

// unstorable parks a step that happened, but whose result cannot be kept.
func unstorable(err error) *Error {
	cause := parkf(codeBadValue, "it succeeded, but its result cannot be stored: %v", err)
	cause.Unknown = true
	return cause
}

func (t *typedStep[In, Out]) discard() { t.out = nil }

func (t *typedStep[In, Out]) settled(result []byte) ([]byte, error) {
	out, err := codec.DecodeStrict[Out](result)
	if err != nil {
		return nil, err
	}
	return codec.Encode(out)
}

func (t *typedStep[In, Out]) destination(call *Call) string {
	if t.Destination == nil {
		return ""
	}
	return t.Destination(call, *t.in)
}

func (t *typedStep[In, Out]) track(tx *Tx, call *Call, result []byte, cause *Error) error {
	progress := Progress[Out]{Call: call}
	if cause != nil {
		progress.Err = new(*cause)
	}
	if result != nil {
		out, err := decode[Out]("result", result)
		if err != nil {
			return err
		}
		progress.Result = &out
	}
	return t.Track(tx, *t.in, progress)
}

func (t *typedStep[In, Out]) compensate(r *Run, of *operation, input, result []byte) error {
	in, err := decode[In]("input", input)
	if err != nil {
		return err
	}
	out, err := decode[Out]("result", result)
	if err != nil {
		return err
	}
	if t.UndoWith != nil {
		return t.UndoWith(r, in, out)
	}
	_, err = r.perform(of.undoneBy(func(ctx context.Context, call *Call) ([]byte, error) {
		return []byte("null"), t.Undo(ctx, call, in, out)
	}))
	return err
}
