package saga

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/folio/folio/saga/driver"
)

// change is something that an execution wants stored, whole or not at all.
type change struct {
	update func(*Tx) error // if it fails, the events are not written
	events []*event
	status *driver.Status // lets go of the run
	force  bool           // commit even if there is nothing to write
	err    error
}

var errLeaseLost = errors.New("saga: the run's lease was lost to another owner")

// later applies a change's events now and stores it with the next commit. That
// is how a step's result shares a commit with the next step's intent. Nothing
// can take effect in between, as every effect follows a commit.
func (x *execution) later(c *change) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.dropped {
		x.deferred = append(x.deferred, c)
	}
	for _, ev := range c.events {
		x.journal.apply(ev)
	}
}

// commit stores a change after all those deferred, and applies its events. It
// returns the update's error, or the reason why the execution has halted.
func (x *execution) commit(c *change) error {
	_ = x.flushes.Do(context.Background(), c) // fails only with its context
	if c.err == nil && len(c.events) > 0 {
		x.mu.Lock()
		defer x.mu.Unlock()
		for _, ev := range c.events {
			x.journal.apply(ev)
		}
	}
	return c.err
}

// flush stores the changes of concurrent branches as one write.
func (x *execution) flush(_ context.Context, changes []*change) {
	if halted := x.haltCause(); halted != nil || x.released {
		_, parks := errors.AsType[*Error](halted)
		var allowed []*change
		for _, c := range changes {
			if c.err = cmp.Or(halted, errEnded); parks && c.status != nil && !x.released {
				allowed = append(allowed, c)
			}
		}
		if changes = allowed; len(changes) == 0 {
			return
		}
	}
	err := errEnded
	defer func() {
		if err == errEnded { //nolint:errorlint // an update ended the goroutine
			x.halt(err)
			for _, c := range changes {
				c.err = err
			}
		}
	}()
	err = x.store(changes)
	if errors.Is(err, ErrExhausted) && len(changes) > 1 {
		for _, c := range changes { // to find whose sequence it is
			x.flush(context.Background(), []*change{c})
		}
		return
	}
	if err == nil {
		return
	}
	if !errors.Is(err, ErrExhausted) {
		x.halt(err)
	}
	for _, c := range changes {
		c.err = err
	}
}

// store runs the changes' updates and commits them, again for as long as
// another writer changes a record in between.
func (x *execution) store(changes []*change) error {
	x.mu.Lock()
	deferred := x.deferred
	x.mu.Unlock()

	for try := 0; ; try++ {
		stage := newStage(x.engine, x.ref.Tenant, &x.records, x)
		events := append(make([]*event, 0, 8), &event{Type: eventCommit, Epoch: x.epoch, Worker: x.engine.id})
		for i, c := range deferred {
			if err := stage.run(c.update); err != nil {
				return x.failDeferred(i, err)
			}
			events = append(events, c.events...)
		}
		needed := false
		run := &driver.RunWrite{ID: x.id, Create: x.create, Epoch: x.epoch, Length: x.length}
		for _, c := range changes {
			if c.err = stage.run(c.update); c.err == nil {
				events = append(events, c.events...)
				needed = needed || c.force || len(c.events) > 0
				if c.status != nil {
					run.Status = c.status
				}
			}
		}
		if stage.broken != nil {
			return stage.broken
		}
		w := stage.write()
		if !needed && stage.empty() {
			return nil
		}
		w.Run = run
		if len(events) == 1 && stage.empty() {
			events = nil // only the lease
		}
		applied, err := x.send(w, events)
		if errors.Is(err, driver.ErrContended) {
			x.records.forget(w.Records)
			contend(x.life, try)
			continue
		}
		if errors.Is(err, ErrExhausted) && run.Status != nil && len(changes) == 1 { // a release takes no number, so a Track did
			return x.failDeferred(slices.IndexFunc(deferred, func(c *change) bool { return c.update != nil }), err)
		}
		if err != nil {
			return err
		}
		stage.committed(applied)
		x.mu.Lock()
		x.deferred = x.deferred[len(deferred):]
		x.mu.Unlock()
		if applied.Woken {
			x.woken.Store(true)
			if run.Status == nil && x.listening.Load() {
				return x.checkCancel()
			}
		}
		return nil
	}
}

// failDeferred parks the run when Track fails on an outcome that the saga has
// already seen. That outcome and all after it are dropped, as in a crash.
func (x *execution) failDeferred(i int, err error) error {
	x.mu.Lock()
	x.deferred, x.dropped = x.deferred[:i:i], true
	x.mu.Unlock()
	return parkf(codeTrack, "an outcome could not be recorded: %v", err)
}

// send commits one write behind the run's fence.
func (x *execution) send(w driver.Write, events []*event) (applied driver.Applied, err error) {
	e, run := x.engine, w.Run
	if len(events) > 0 {
		mark := x.journal.stream.Mark()
		defer func() {
			if err != nil {
				x.journal.stream.Rewind(mark)
			}
		}()
		if run.Entries, err = x.journal.encode(events); err != nil {
			return applied, err
		}
	}
	asked := time.Now()
	if run.Status == nil {
		if x.leaseAge() >= x.renewAfter()/2 {
			run.Lease = e.config.Lease
		}
	} else if !run.Status.State.Finished() || run.Status.State == Completed && x.stopCause() != nil {
		run.Status = new(*run.Status)
		if x.woken.Load() {
			run.Status.State, run.Status.Due = Waiting, e.clock.now()
		} else if x.crowded.Load() {
			run.Status.Due = earliest(instantOf(run.Status.Due), e.now().add(5*time.Second)).time()
		}
	}

	unsure := false
	applied, err = persist(x, func(ctx context.Context) (driver.Applied, error) {
		applied, err := e.store.commit(ctx, w)
		switch {
		case err != nil:
		case errors.Is(applied.Err, driver.ErrStale) && unsure:
			return x.recognise(ctx, w)
		case applied.Err == nil, errors.Is(applied.Err, driver.ErrStale), errors.Is(applied.Err, driver.ErrContended), errors.Is(applied.Err, ErrExhausted):
			applied.Woken = applied.Woken || unsure && run.Lease > 0
			return applied, nil
		}
		unsure = true
		return applied, errors.Join(err, applied.Err)
	})
	if err == nil {
		err = applied.Err
	}
	if err != nil {
		if errors.Is(err, driver.ErrStale) && run.Create == nil {
			err = errLeaseLost
		}
		return applied, err
	}
	x.create, x.length, x.released = nil, x.length+int64(len(run.Entries)), run.Status != nil
	if run.Lease > 0 {
		x.leasedAt.Store(&asked)
	}
	x.markCreated(nil)
	return applied, nil
}

// recognise finds out whether a write that is now stale was applied when its
// acknowledgement was lost. Its first entry names this process and epoch.
func (x *execution) recognise(ctx context.Context, w driver.Write) (driver.Applied, error) {
	store := x.engine.store
	entries, err := store.journal(ctx, x.id, w.Run.Length)
	if err != nil || len(entries) == 0 || len(w.Run.Entries) == 0 || !bytes.Equal(entries[0], w.Run.Entries[0]) {
		return driver.Applied{Err: driver.ErrStale}, err
	}
	applied := driver.Applied{Woken: true} // the answer that would have said so is lost
	for _, n := range w.Numbers {
		found, _, err := store.Numbers(ctx, NumberQuery{Sequence: n.Sequence, Key: n.Key})
		if err != nil {
			return applied, err
		}
		if len(found) != 1 {
			return applied, fmt.Errorf("saga: the store has %d numbers for a key that took one", len(found))
		}
		applied.Numbers, applied.Dates = append(applied.Numbers, found[0].Value), append(applied.Dates, found[0].At)
	}
	return applied, nil
}

// persist repeats a call to the store through an outage, so that a result in
// hand is not turned into an unknown one. When it gives up, the execution halts.
func persist[T any](x *execution, call func(context.Context) (T, error)) (T, error) {
	e := x.engine
	began := time.Now()
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		// Not x.life: an interrupted attempt must still be recorded.
		v, err := call(context.Background())
		if err == nil {
			return v, nil
		}
		patience := max(10*time.Minute, e.config.Lease)
		if !ended(x.created) {
			patience = time.Second // its caller is waiting to hear, and can start it again
		}
		if time.Since(began) > patience || !pause(x.life, delay) {
			err = fmt.Errorf("saga %s: the store failed: %w", x.ref.Saga, err)
			x.halt(err)
			return v, err
		}
	}
}
