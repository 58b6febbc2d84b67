package commit

import (
	"context"
	"slices"
	"time"

	"github.com/folio/folio/saga/internal/journal"
)

// Call is an attempt or a look-up that is under way under a writer's lease.
type Call struct {
	Step *journal.Step
	// Cancels is how many cancels the run had when the call was decided on. A
	// later one interrupts it.
	Cancels int

	ctx       context.Context
	interrupt context.CancelFunc
	late      int // how many heartbeats have found it past its deadline
}

// StartCall returns the context of a call, whose timeout may be zero for none.
func (w *Writer) StartCall(ctx context.Context, c *Call, timeout time.Duration) (_ context.Context, finish func()) {
	if timeout > 0 {
		c.ctx, c.interrupt = context.WithTimeout(ctx, timeout)
	} else {
		c.ctx, c.interrupt = context.WithCancel(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls = append(w.calls, c); w.cancels > c.Cancels {
		c.interrupt()
	}
	return c.ctx, func() {
		c.interrupt()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.calls = slices.DeleteFunc(w.calls, func(other *Call) bool { return other == c })
	}
}

// Cancelled says that the run now has so many cancels.
func (w *Writer) Cancelled(cancels int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cancels = cancels
	for _, c := range w.calls {
		if cancels > c.Cancels {
			c.interrupt()
		}
	}
}

// stuck returns the cause to park for if a call has ignored its context for a
// whole lease. The lease would otherwise be renewed for ever, or pass to a process
// that calls the step while it may still be running. It is counted in heartbeats:
// by the clock, an outage or a frozen process would look like a step that hangs.
func (w *Writer) stuck() *journal.Failure {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.calls {
		if deadline, ok := c.ctx.Deadline(); ok && !time.Now().Before(deadline) {
			if c.late++; c.late > 3 {
				cause := journal.Parkf(journal.CodeStuck, "it has not returned, long after its timeout").At(c.Step.Name)
				cause.StepID, cause.Unknown = c.Step.ID, true
				return cause
			}
		}
	}
	return nil
}
