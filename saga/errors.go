package saga

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/codec"
)

// Kind says what an error means for a step's effect.
type Kind string

// The kinds of Error. Any other error from a step is KindUnknown.
const (
	KindUnknown   Kind = "unknown"   // it may have happened; retry under the same key
	KindRejected  Kind = "rejected"  // it certainly did not happen, and will not
	KindLater     Kind = "later"     // this attempt certainly did nothing; retry
	KindPending   Kind = "pending"   // nothing is wrong, but there is no result yet; uses up no attempt
	KindParked    Kind = "parked"    // this attempt did nothing, and an operator is needed
	KindDuplicate Kind = "duplicate" // something like it exists already; look up before anything else
	KindCancelled Kind = "cancelled" // of a run, not for steps to return
)

// Error is an outcome that survives replay. The engine stores these fields and
// drops the rest of an error's chain on the first run too, so that both take
// the same branch.
//
// With errors.Is, an Error matches another of the same Kind and Code, and one
// of the same Kind with no Code.
type Error struct {
	Kind Kind `json:"kind"`
	// Code is a short name for the cause. It appears in telemetry, so it
	// holds no id and no text from a document.
	Code string `json:"code,omitempty"`
	// Message is for people. It is kept in the journal, cut to 4 KiB.
	Message string `json:"message,omitempty"`
	// Detail is evidence, such as the other side's reply. It is cut to 16 KiB.
	Detail string `json:"detail,omitempty"`
	// After is the least time before the next attempt. A requested delay is
	// cut to 24 hours, except with KindPending, for which zero means the
	// retry policy's first delay.
	After time.Duration `json:"after,omitzero"`
	// Settles marks a rejection that the other side guarantees to be the
	// stored answer for this key. Only that clears an earlier unknown attempt.
	Settles bool `json:"settles,omitzero"`
	// Ends marks a rejection that, past a point of no return, ends the run as
	// rejected with nothing undone, instead of parking it.
	Ends bool `json:"ends,omitzero"`

	// Step names the step that the error came from. The engine sets it.
	Step string `json:"step,omitempty"`
	// Unknown reports that the step may have happened. The engine sets it,
	// and a step may, with KindParked, to park on an unclear reply.
	Unknown bool `json:"unknown,omitzero"`

	step    int               // the id of Step in its journal
	watched map[string][]byte // from Tx.Wait: records, and the values seen
	own     bool              // the engine made it, not a step
}

// Errors to test for with errors.Is.
var (
	// ErrRejected matches a step that certainly did not happen, and a run
	// that ended for that reason.
	ErrRejected error = &Error{Kind: KindRejected}
	// ErrParked matches a run that waits for an operator.
	ErrParked error = &Error{Kind: KindParked}
	// ErrCancelled matches a run that ended by Engine.Cancel.
	ErrCancelled error = &Error{Kind: KindCancelled}
	// ErrTimeout is the rejection from a signal that did not come in time.
	ErrTimeout error = &Error{Kind: KindRejected, Code: "signal_timeout", Message: "the signal did not come in time"}

	// ErrConflict means that the key was first used with other input.
	ErrConflict = errors.New("the key was first used with other input")
	// ErrNotFound is what a step's Find returns when the other side has
	// nothing under the key.
	ErrNotFound = errors.New("saga: not found")
	// ErrNotStored means that Folio's own store has no such run, step or
	// document. It matches ErrNotFound too, but it says nothing about the other
	// side, so from a Find it permits no resend.
	ErrNotStored = fmt.Errorf("%w", ErrNotFound)
	// ErrState means that an operator's action does not fit the run's state.
	ErrState = errors.New("saga: the action does not fit the run's state")
	// ErrStopped means that the engine is stopping. A run that had started
	// goes on in the next process that works on the store.
	ErrStopped = errors.New("saga: the engine has stopped")
	// ErrTooLarge means that a value is past a limit of size or nesting.
	ErrTooLarge = driver.ErrTooLarge
)

// The codes that the engine itself gives. docs/runbook.md explains each one
// with which a run parks.
const (
	codeAbandoned     = "abandoned"
	codeBadStep       = "bad_step"
	codeBadValue      = "bad_value"
	codeConcurrent    = "concurrent_use"
	codeConflict      = "key_conflict"
	codeCrash         = "crash"
	codeCrashLoop     = "crash_loop"
	codeDeadline      = "deadline_passed"
	codeDidNotHappen  = "did_not_happen"
	codeDrift         = "drift"
	codeExhausted     = "retries_exhausted"
	codeExpired       = "key_expired"
	codeFailed        = "saga_failed"
	codeKeyHeld       = "key_held"
	codeKeyRepeated   = "key_repeated"
	codeKeySpent      = "key_spent"
	codeLimit         = "limit_reached"
	codeMoved         = "destination_changed"
	codeNoReturn      = "past_no_return"
	codeNotSent       = "not_sent"
	codePanic         = "panic"
	codeSignalAwaited = "signal_awaited"
	codeSleeping      = "sleeping"
	codeKeyBusy       = "key_busy"
	codeStuck         = "stuck"
	codeTrack         = "track_failed"
	codeUndo          = "undo_failed"
	codeUnknown       = "outcome_unknown"
	codeUnreadable    = "unreadable_journal"
)

// Reject says that the step certainly did not happen. A saga that returns it
// is undone.
func Reject(code string, cause error) error {
	return &Error{Kind: KindRejected, Code: code, Message: messageOf(cause)}
}

// Later says that this attempt did nothing, and asks for another after at
// least the given time, or by the retry policy alone if that is zero. A saga's
// function may return it too, to be called again under the default policy.
func Later(after time.Duration, cause error) error {
	return &Error{Kind: KindLater, After: after, Message: messageOf(cause)}
}

// Park says that this attempt did nothing and that an operator must act, on
// bad credentials for instance, before another is worth making.
func Park(code string, cause error) error {
	return &Error{Kind: KindParked, Code: code, Message: messageOf(cause)}
}

func (e *Error) Error() string {
	text := cmp.Or(e.Message, string(e.Kind))
	if !strings.Contains(text, e.Code) {
		text = e.Code + ": " + text
	}
	if e.Step != "" && !strings.Contains(text, "step "+e.Step) {
		text = "step " + e.Step + ": " + text
	}
	return text
}

// Is reports whether target describes e.
func (e *Error) Is(target error) bool {
	if t, ok := target.(*Error); ok {
		return t.Kind == e.Kind && (t.Code == "" || t.Code == e.Code)
	}
	return target == ErrConflict && e.Code == codeConflict
}

// ownError returns an outcome whose code steers the engine. A step's error may
// have the same code, a provider's for instance, and gets no such treatment.
func ownError(kind Kind, code, message string) *Error {
	return &Error{Kind: kind, Code: code, Message: message, own: true}
}

func (e *Error) isOwn(code string) bool { return e.own && e.Code == code }

func parkf(code, format string, args ...any) *Error {
	return &Error{Kind: KindParked, Code: code, Message: driver.Clip(fmt.Sprintf(format, args...), 4<<10)}
}

// classify returns the storable form of an error, as a copy.
func classify(err error) (cause *Error) {
	if failure := guard(func() error { cause = storable(err); return nil }); failure != nil {
		return storable(failure) // the error's own methods panicked
	}
	return cause
}

func storable(err error) *Error {
	e := Error{Kind: KindUnknown, Code: "error"}
	known, ok := errors.AsType[*Error](err)
	switch {
	case ok && known != nil:
		e = *known
	case ok:
		return &Error{Kind: KindUnknown, Code: "error", Message: "a nil *saga.Error was returned as an error"}
	case errors.Is(err, codec.ErrMisfit): // a record, which the step may have read after its effect
		e = Error{Kind: KindParked, Code: codeBadValue, Unknown: true}
	case errors.Is(err, context.DeadlineExceeded):
		e.Code = "timeout"
	case errors.Is(err, context.Canceled):
		e.Code = "interrupted"
	}
	if err != error(known) { //nolint:errorlint // asks whether it is wrapped
		e.Message = err.Error()
	}
	switch e.Kind {
	case KindRejected, KindLater, KindPending, KindParked, KindDuplicate:
	default:
		e.Kind = KindUnknown
	}
	if e.Kind != KindPending {
		e.After = min(e.After, 24*time.Hour)
	}
	e.Step = driver.Clip(e.Step, 2*maxName)
	e.Code, e.Message, e.Detail = driver.Clip(e.Code, 128), driver.Clip(e.Message, 4<<10), driver.Clip(e.Detail, 16<<10)
	return &e
}

// as returns a copy of e with another kind.
func (e *Error) as(kind Kind) *Error {
	c := *e
	c.Kind = kind
	return &c
}

// guard runs a user's function and turns a panic into an unknown outcome.
func guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = &Error{Kind: KindUnknown, Code: codePanic, Message: fmt.Sprint("panic: ", p), Detail: string(debug.Stack())}
		}
	}()
	return f()
}

func messageOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
