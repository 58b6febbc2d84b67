package saga

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/folio/folio/saga/driver"
)

const (
	codeChildWaiting  = "child_waiting"
	codeChildStopping = "child_stopping"
)

// childStates is where a child leaves its final state and epoch, to wake its parent.
var childStates = Table[string]{Name: "folio.children"}

// Call runs the saga as a child of r, and suspends r until it has finished.
// The child is a run of its own under its own key, so the same input started
// directly replays it. A child's rejection is this call's rejection, and when
// the parent unwinds or is cancelled, so does each child that it started.
func (s *Saga[In, Out]) Call(r *Run, in In) (Out, error) {
	var out Out
	st, err := s.prepare(r.x.scope, r.x.engine, in)
	if err == nil {
		st.input, err = st.encode()
	}
	if err == nil {
		st.Fingerprint, err = st.value.Fingerprint()
	}
	if err == nil && s.Check != nil {
		err = r.x.vetChild(st)
	}
	code := codeBadStep
	if err == nil && len(r.x.journal.start.Ancestors) >= maxNesting {
		code, err = codeLimit, fmt.Errorf("children are limited to %d levels", maxNesting)
	}
	if err != nil {
		return out, r.fail(parkf(code, "child: %v", err))
	}
	st.parent, st.attended, st.Keeper = r.x, true, cmp.Or(r.x.journal.start.Root, r.x.id)
	c := &child{start: st, undoing: r.undoing != nil}
	c.plainCode = c.await
	result, err := r.perform(&operation{
		name: "child " + st.Saga, key: st.key, input: st.input, fingerprint: st.Fingerprint, value: st.value, code: c,
		anyInput: s.AnyInput, child: true, undoable: true,
	})
	if err != nil {
		return out, err
	}
	if out, err = decode[Out]("result of child "+st.Saga, result); err != nil {
		return out, r.fail(classify(err))
	}
	return out, nil
}

// vetChild asks a child's Check, unless this run or another has started it.
func (x *execution) vetChild(st *start) error {
	x.mu.Lock()
	known := x.journal.named[stepName{name: "child " + st.Saga, key: st.Key}] != nil
	x.mu.Unlock()
	if known {
		return nil
	}
	row, err := persist(x, func(ctx context.Context) (driver.StoredRun, error) { return x.engine.store.find(ctx, st.Ref) })
	if err != nil || row.Exists() {
		return err
	}
	if err := st.vet(); err != nil {
		return st.refusal(err)
	}
	return nil
}

// child is the code of the step that stands for a child run.
type child struct {
	plainCode
	start   *start
	undoing bool
}

// birthmark is the second half of a child's ID. It tells a parent whether it
// started a run or only found it.
func birthmark(parent RunID, child Ref) []byte {
	sum := sha256.Sum256(append(parent[:], child.Saga+separator+child.Key...))
	return sum[:8]
}

func (c *child) owns(row *driver.StoredRun) bool {
	return bytes.Equal(row.ID[8:], birthmark(c.start.parent.id, row.Ref))
}

func (c *child) freeze(input []byte) error {
	c.start.input = input
	return nil
}

func (c *child) await(ctx context.Context, call *Call) ([]byte, error) {
	x, e := c.start.parent, call.Engine()
	stop := x.stopCause()
	stopping := stop != nil && !c.undoing
	row, err := e.store.find(ctx, c.start.Ref)
	if err == nil && !row.Exists() && (!stopping || call.Attempt > 1) {
		if stopping {
			// An earlier attempt may yet create the child, here or in a frozen
			// process. Only a child that exists can be stopped, so make it, held back.
			c.start.notBefore = e.now().add(time.Hour)
		}
		c.start.Fingerprint = call.fingerprint
		// Under the parent's own span, which is exported whatever happens.
		if row, err = e.start(trace.ContextWithSpanContext(ctx, trace.SpanContextFromContext(x.scope)), c.start); err == nil && !row.Exists() {
			row, err = e.store.find(ctx, c.start.Ref)
		}
	}
	switch {
	case ctx.Err() != nil || errors.Is(err, ErrStopped):
		return nil, &Error{Kind: KindPending, Code: codeChildWaiting}
	case err != nil && !errors.Is(err, ErrConflict):
		return nil, err
	case row.Exists() && !bytes.Equal(row.Fingerprint, call.fingerprint) && !stopping && c.start.conflict(ctx, e, &row) != nil:
		return nil, parkf(codeConflict, "the key %s was first used with other input", row.Key)
	case stopping && (!row.Exists() || !c.owns(&row)):
		return nil, ownError(KindRejected, codeAbandoned, "the run stopped before it had a child of its own")
	case stopping && !row.State.Finished():
		if err := e.cancelChild(ctx, &row, c.byParent(stop)); err != nil {
			return nil, err
		}
	}
	if row, err = c.follow(ctx, call, row, stopping, State.Finished); err != nil {
		return nil, err
	}
	end, err := summaryOf(&row)
	if err != nil {
		return nil, err
	}
	if row.State != Completed {
		if end.Final && stopping && stop.Kind == KindCancelled {
			call.final, call.undoable = true, false // so the parent cannot unwind either
			return []byte("null"), nil
		}
		if end.Final { // it ended with something that cannot be undone
			return nil, parkf(codeNoReturn, "the child %s ended with steps left done: %v", row.Key, end.Err)
		}
		cause := end.Err.as(KindRejected)
		cause.Code = cmp.Or(cause.Code, string(end.Err.Kind))
		return nil, cause
	}
	call.final, call.undoable = end.Final, end.Undoable && !end.Final && c.owns(&row)
	return end.Result, nil
}

// follow executes the child if it is due, and returns it once it is in a
// wanted state. Until then it returns the error that suspends the parent.
func (c *child) follow(ctx context.Context, call *Call, row driver.StoredRun, stopping bool, wanted func(State) bool) (driver.StoredRun, error) {
	e := call.Engine()
	if wanted(row.State) {
		return row, nil
	}
	if stopping || !row.Due.IsZero() && !row.Due.After(call.Now) {
		if x := e.claimOne(ctx, &row, false); x != nil {
			select {
			case <-x.done:
			case <-ctx.Done():
			}
		}
	}
	// Only a child of its own wakes the parent; it polls for any other. So it
	// does in a process with no Work, where nothing else would resume the child.
	patience := max(time.Hour, call.Now.Sub(call.Began)/2)
	if !c.owns(&row) || e.working.Load() == 0 {
		patience = min(max(call.Now.Sub(call.Began)/2, 50*time.Millisecond), time.Minute)
	}
	wait := call.Update(func(tx *Tx) error {
		_, _, err := childStates.Get(tx, row.ID.String())
		return errors.Join(err, tx.Wait(patience))
	})
	// Read after the record, so that an end in between is seen by one of them.
	row, err := persist(call.x, func(ctx context.Context) (driver.StoredRun, error) { return e.store.find(ctx, row.Ref) })
	if err != nil || wanted(row.State) {
		return row, err
	}
	cause := classify(wait)
	cause.Code, cause.Message = codeChildWaiting, "the child "+row.Key+" is "+string(row.State)
	if stopping {
		cause.Code = codeChildStopping
	}
	return row, cause
}

// compensate reopens a completed child, which then unwinds as if cancelled.
func (c *child) compensate(r *Run, of *operation, _, _ []byte) error {
	_, err := r.perform(of.undoneBy(func(ctx context.Context, call *Call) ([]byte, error) {
		e := call.Engine()
		row, err := e.store.find(ctx, c.start.Ref)
		if err == nil && row.State == Completed {
			by := c.byParent(call.Cause)
			err = e.act(ctx, row.Ref, func(tx *Tx, s *situation) error {
				return s.append(tx, event{Type: eventCancel, By: by.By, Why: by.Why})
			})
			if errors.Is(err, ErrState) {
				return nil, parkf(codeUndo, "%v", err)
			}
		}
		if err == nil {
			_, err = c.follow(ctx, call, row, true, func(s State) bool { return s == Cancelled })
		}
		return []byte("null"), err
	}))
	return err
}

func (c *child) byParent(cause error) Action {
	parent := c.start.parent.ref
	return Action{By: "the run " + parent.Key + " of saga " + parent.Saga, Why: driver.Clip(cause.Error(), 1024)}
}
