package saga

import (
	"context"
	"math"
	"time"
)

// flight is an attempt under way.
type flight struct {
	step      *step
	deadline  time.Time // on this machine's monotonic clock; zero for none
	interrupt context.CancelFunc
	forward   bool // a cancel interrupts it
	cancels   int  // how many the run had when the attempt was decided on
	late      int  // how many heartbeats have found it past its deadline
}

func (x *execution) renewAfter() time.Duration { return x.engine.config.Lease / 3 }

// leaseAge is at least as long as the store has seen pass since the last renewal.
func (x *execution) leaseAge() time.Duration {
	if at := x.leasedAt.Load(); at != nil {
		return time.Since(*at)
	}
	return math.MaxInt64
}

func (x *execution) startHeartbeat() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.heartbeat = time.AfterFunc(x.renewAfter(), x.beat)
}

// beat renews the lease and stores what is deferred. It parks a run whose step
// has ignored its context for a whole lease, rather than renew it for ever or
// let another process call the step while it may still be running.
func (x *execution) beat() {
	if s := x.overdue(); s != nil {
		cause := parkf(codeStuck, "it has not returned, long after its timeout")
		cause.Step, cause.step, cause.Unknown = s.name, s.id, true
		x.halt(cause)
		x.end(x.interruption())
		return
	}
	if x.engine.alive.Err() != nil || x.commit(&change{force: true}) != nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.halted == nil {
		x.heartbeat.Reset(x.renewAfter())
	}
}

// overdue measures a lease in heartbeats, each of which reaches the store. By the
// clock, an outage or a frozen process would look like a step that hangs.
func (x *execution) overdue() *step {
	x.mu.Lock()
	defer x.mu.Unlock()
	for f := range x.flights {
		if f.deadline.IsZero() || time.Now().Before(f.deadline) {
			continue
		}
		if f.late++; f.late > 3 {
			return f.step
		}
	}
	return nil
}

// confirmLease is the check just before an effect. A process that was frozen
// or cut off since its last commit has to pass the store's fence again.
func (x *execution) confirmLease(ctx context.Context) error {
	for ctx.Err() == nil && x.leaseAge() > x.engine.config.Lease-x.renewAfter() {
		if err := x.commit(&change{force: true}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// takeOff registers an attempt, and returns the function that ends it.
func (x *execution) takeOff(f *flight) (land func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.flights == nil {
		x.flights = map[*flight]struct{}{}
	}
	x.flights[f] = struct{}{}
	if f.forward && x.journal.cancels > f.cancels {
		f.interrupt()
	}
	return func() {
		f.interrupt()
		x.mu.Lock()
		defer x.mu.Unlock()
		delete(x.flights, f)
	}
}
