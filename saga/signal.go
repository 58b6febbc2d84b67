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

// Send stores the signal for a key, whether or not a run has that key yet, and
// wakes the runs that wait for it. Sending the same value again does nothing,
// and another value is ErrConflict.
func (s Signal[T]) Send(ctx context.Context, e *Engine, key keys.Key, value T) error {
	data, err := encodeResult(value)
	if err = errors.Join(checkName("signal", s.Name), key.Err(), err); err == nil {
		err = e.Update(ctx, func(tx *Tx) error {
			if same, err := records.SendSignal(tx.raw, s.Name, key, data, codec.InputOf(value)); err != nil || same {
				return err
			}
			return ErrConflict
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
				sent, err := records.Signal(tx.raw, s.Name, call.BusinessKey)
				left := call.Began.Add(timeout).Sub(tx.Now())
				switch {
				case err != nil:
					return err
				case sent != nil:
					value, err = decode[T]("signal", sent)
					return err
				case timeout == 0:
					left = 30 * 24 * time.Hour
				case left <= 0:
					return ErrTimeout
				}
				wait := classify(tx.Wait(left))
				wait.Code, wait.Message = journal.CodeSignalAwaited, "for the key "+call.BusinessKey.String()
				return wait
			})
			return value, err
		},
	}.Call(r, timeout)
}
