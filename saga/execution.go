package saga

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/batch"
	"github.com/folio/folio/telemetry"
)

// execution is one stretch of a run in this process: from its start or claim
// until it finishes, has to wait, or is lost.
type execution struct {
	engine      *Engine
	id          RunID
	ref         Ref
	fingerprint []byte
	epoch       int64
	slot        bool
	reason      string    // why it began
	changed     time.Time // when the run's status was last set

	// life ends when the execution halts. scope adds the tenant, the key and
	// the span under which attempts appear.
	life   context.Context
	cancel context.CancelFunc
	scope  context.Context
	span   trace.Span

	created     chan struct{} // closed once the run is in the store, or cannot be
	createErr   error
	createdOnce sync.Once
	done        chan struct{}
	ended       driver.StoredRun // as this execution left it, if known; read after done
	endOnce     sync.Once

	// These belong to flush, which flushes serves one call at a time.
	flushes  batch.Batcher[*change]
	create   *driver.NewRun
	length   int64
	records  recordCache
	released bool

	leasedAt  atomic.Pointer[time.Time] // no later than when the store last extended the lease
	listening atomic.Bool               // its journal is loaded, so it can take a cancel
	crowded   atomic.Bool               // a record had no room for another watcher, so a wait must poll
	woken     atomic.Bool               // something changed meanwhile, so a wait must end at once

	mu        sync.Mutex
	journal   journal
	deferred  []*change
	dropped   bool           // a deferred change failed, so no later one may be stored
	unreached map[string]int // recorded steps of each branch that have not been replayed
	ahead     int            // how many of those are outside the undos
	delayed   *Error         // the function asked to be called again later
	flights   map[*flight]struct{}
	heartbeat *time.Timer
	began     instant           // when the saga's function was called, if it has been
	turns     map[*gate]instant // when to come back to each gate that sent a branch away
	halted    error
	parked    *Error  // the first cause for which a branch parked
	due       instant // the earliest end of a branch's wait
}

func (e *Engine) newExecution(row driver.StoredRun, slot bool) *execution {
	e.busy.Add(1)
	x := &execution{
		engine: e, id: row.ID, ref: row.Ref, fingerprint: row.Fingerprint, epoch: row.Epoch, length: row.Length, slot: slot,
		changed: row.Changed, created: make(chan struct{}), done: make(chan struct{}),
	}
	x.life, x.cancel = context.WithCancel(e.alive)
	x.flushes = batch.Batcher[*change]{Serve: x.flush, Max: 256, Lanes: 1}
	return x
}

func (x *execution) markCreated(err error) {
	x.createdOnce.Do(func() {
		x.createErr = err
		close(x.created)
	})
}

// begin executes a run that is not stored yet.
func (x *execution) begin(st *start, anchor trace.SpanContext) {
	defer x.end(nil) // if a step ends its goroutine
	x.records.guess = true
	x.observe(anchor, "start")
	x.later(&change{events: []*event{new(st.event(x.engine.now(), anchor))}})
	x.startHeartbeat()
	x.listening.Store(true)
	if !st.attended && x.commit(&change{force: true}) != nil {
		return
	}
	x.end(x.execute(st.key))
}

// resume executes a run that has been claimed.
func (x *execution) resume(row driver.StoredRun) {
	defer x.end(nil)
	e, j := x.engine, &x.journal
	x.startHeartbeat() // a backlog of long journals can take more than a lease to load
	if last, _ := summaryOf(&row); last.Rest > e.now() {
		pause(e.draining, last.Rest.time().Sub(e.clock.now()))
	}
	length := row.Length
	entries, err := persist(x, func(ctx context.Context) ([][]byte, error) { return e.store.journal(ctx, x.id, 0) })
	if err != nil {
		return
	}
	key, err := keys.Parse(x.ref.Key)
	if err == nil && int64(len(entries)) != length {
		if int64(len(entries)) > length {
			x.halt(errLeaseLost)
			return
		}
		err = fmt.Errorf("%d of its %d entries are left", len(entries), length)
	}
	if err == nil {
		err = j.load(entries, x.ref.Key, nil)
	}
	if err == nil && j.start.Type == "" {
		err = errors.New("it has been pruned")
	}
	if err != nil {
		x.observe(e.watch.resumed(x.ref, trace.SpanContext{}), "recovery")
		x.journal = journal{}
		x.end(&ending{state: Parked, err: parkf(codeUnreadable, "the run cannot be read: %v", err)})
		return
	}
	x.unreached = map[string]int{}
	for _, s := range j.steps {
		if x.unreached[s.branch]++; !isUndoBranch(s.branch) {
			x.ahead++
		}
	}

	reason := "recovery"
	if j.acted {
		reason = "operator"
	} else if j.last == eventRelease {
		reason = "wake"
	}
	anchor := spanContext(j.start.Span)
	if x.epoch > sameTraceStretches || e.now() > j.start.At.add(sameTraceFor) {
		anchor = e.watch.resumed(x.ref, anchor)
	}
	x.observe(anchor, reason)
	crashes := x.epoch - 1 - j.progress
	x.later(&change{events: []*event{{Type: eventResume, At: e.now(), Why: reason, Span: spanText(x.span.SpanContext())}}})
	x.listening.Store(true)
	if x.checkCancel() != nil {
		return
	}
	if crashes >= maxCrashes && !x.operatorActed() {
		x.end(&ending{state: Parked, err: parkf(codeCrashLoop, "%d processes died while executing it, with no progress", crashes)})
		return
	}
	x.end(x.execute(key))
}

func (x *execution) operatorActed() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.journal.acted
}

func (x *execution) observe(anchor trace.SpanContext, reason string) {
	watch := x.engine.watch
	x.reason = reason
	x.scope = telemetry.WithKey(WithTenant(x.life, x.ref.Tenant), watch.redact(x.ref.Key))
	x.scope = trace.ContextWithSpanContext(x.scope, anchor)
	x.span = watch.running(x.scope, x.ref, reason)
}

// execute calls the saga's function and decides how the stretch ends.
func (x *execution) execute(key keys.Key) *ending {
	x.mu.Lock()
	x.began = x.engine.now()
	x.mu.Unlock()
	start := &x.journal.start
	if x.stopCause() == nil && start.Due > x.engine.now() {
		return &ending{state: Waiting, due: start.Due}
	}
	root := &Run{x: x, key: key}
	var result []byte
	err := guard(func() (err error) {
		result, err = x.engine.sagas[x.ref.Saga].run(root, start.payload)
		return err
	})
	root.close()
	root.postpone(err)
	if end := x.interruption(); end != nil || x.haltCause() != nil {
		return end
	}

	if x.stopCause() == nil {
		if err == nil {
			return x.complete(result)
		}
		cause := classify(err)
		if cause.Kind != KindRejected {
			return &ending{state: Parked, err: sagaFailure(cause)}
		}
		x.stop(cause)
	}
	return x.unwind(key)
}

// sagaFailure parks for an error that came from the saga's own code.
func sagaFailure(cause *Error) *Error {
	if cause.Kind != KindParked && cause.Code != codePanic {
		cause.Code = codeFailed
	}
	return cause.as(KindParked)
}

func (x *execution) complete(result []byte) *ending {
	if cause := x.strays(false); cause != nil {
		return &ending{state: Parked, err: cause}
	}
	return &ending{state: Completed, result: result}
}

// interruption returns the ending that a branch's wait or park has forced.
// A parked run stays due, so that its other branches carry on.
func (x *execution) interruption() *ending {
	x.mu.Lock()
	defer x.mu.Unlock()
	if cause, ok := errors.AsType[*Error](x.halted); ok {
		return &ending{state: Parked, err: cause}
	}
	due := x.due
	if x.journal.stop == nil && x.journal.deadline > x.began && due != 0 {
		due = min(due, x.journal.deadline)
	}
	switch {
	case x.halted != nil:
		return nil
	case x.parked != nil:
		return &ending{state: Parked, err: x.parked, due: due}
	case due != 0:
		return &ending{state: Waiting, due: due, err: x.delayed}
	}
	return nil
}

// halt ends the execution early. With an *Error the run parks for that cause;
// with any other it is left to whoever claims it next.
func (x *execution) halt(cause error) {
	x.mu.Lock()
	if x.halted == nil {
		x.halted = cause
	}
	x.mu.Unlock()
	x.cancel()
}

func (x *execution) haltCause() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.halted
}

// stop records that the run goes forward no more.
func (x *execution) stop(cause *Error) {
	x.later(&change{events: []*event{{Type: eventUnwind, At: x.engine.now(), Err: cause, Step: x.ownStep(cause)}}})
}

func (x *execution) stopCause() *Error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.journal.stop
}

// ownStep returns the id of the step that an error came from, if that is a
// recorded step of this run.
func (x *execution) ownStep(cause *Error) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	if cause != nil {
		if s := x.journal.steps[cause.step]; s != nil && s.recorded && s.name == cause.Step {
			return s.id
		}
	}
	return 0
}
