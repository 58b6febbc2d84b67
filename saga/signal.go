package saga

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/internal/codec"
	"github.com/folio/folio/saga/internal/journal"
	"github.com/folio/folio/saga/internal/records"
)

// Signal is a typed message to the runs that have a business key. It has one
// value for each key, so it can be sent early, or twice, without harm.
type Signal[T any] struct {
	// Name tells signals apart, and names the step that receives it.
	Name string
}

type sentSignal struct {
	Fingerprint []byte    `json:"fingerprint"`
	Value       codec.Raw `json:"value"`
}

var signals = records.Table[sentSignal]{Name: "folio.signals"}

// Send stores the signal for a key, whether or not a run has that key yet, and
// wakes the runs that wait for it. Sending the same value again does nothing,
// and another value is ErrConflict.
func (s Signal[T]) Send(ctx context.Context, e *Engine, key keys.Key, value T) error {
	var sent sentSignal
	err := errors.Join(checkName("signal", s.Name), key.Err())
	if err == nil {
		sent.Value, err = encodeResult(value)
	}
	input := codec.InputOf(value)
	if err == nil {
		sent.Fingerprint, err = input.Fingerprint()
	}
	if err == nil {
		err = e.Update(ctx, func(tx *Tx) error {
			earlier, found, err := signals.Get(tx.raw, s.address(key))
			switch {
			case err != nil:
				return err
			case !found:
				return signals.Put(tx.raw, s.address(key), sent)
			case !input.Matches(earlier.Fingerprint) && !input.Equals(earlier.Value):
				return ErrConflict
			}
			return nil
		})
	}
	if err != nil {
		return fmt.Errorf("signal %s for %s: %w", s.Name, key, err)
	}
	return nil
}

// Receive returns the signal for the run's key, and suspends the run until it
// is sent. After timeout, unless that is zero, it is rejected with ErrTimeout.
// A signal has one value, so a run that receives it twice parks.
func (s Signal[T]) Receive(r *Run, timeout time.Duration) (T, error) {
	return Step[time.Duration, T]{
		Name: s.Name, Local: true,
		Do: func(_ context.Context, call *Call, timeout time.Duration) (value T, err error) {
			err = call.Update(func(tx *Tx) error {
				sent, found, err := signals.Get(tx.raw, s.address(call.BusinessKey))
				left := call.Began.Add(timeout).Sub(tx.Now())
				switch {
				case err != nil:
					return err
				case found:
					value, err = decode[T]("signal", sent.Value)
					return err
				case timeout == 0:
					left = 30 * 24 * time.Hour
				case left <= 0:
					return ErrTimeout
				}
				wait := classify(tx.Wait(left))
				wait.Code = journal.CodeSignalAwaited
				return wait
			})
			return value, err
		},
	}.Call(r, timeout)
}

func (s Signal[T]) address(key keys.Key) string { return s.Name + records.Separator + key.String() }
