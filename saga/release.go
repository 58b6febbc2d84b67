package saga

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/folio/folio/saga/driver"
)

// Each stretch replays every step. So a large run rests between two, and its
// branches' waits end together instead of costing a replay each.
const (
	freeSteps   = 20
	restPerStep = 250 * time.Microsecond
	maxRest     = 30 * time.Second
)

// ending is the state in which an execution leaves its run.
type ending struct {
	state  State
	due    instant
	result []byte
	err    *Error
}

// summary is what a run's row says about it, so that a replay or a listing
// never loads the journal. It outlives pruning.
type summary struct {
	Result   jsontext.Value `json:"result,omitzero"`
	Err      *Error         `json:"err,omitzero"`
	Worker   string         `json:"worker,omitzero"`
	Span     string         `json:"span,omitzero"`
	Final    bool           `json:"final,omitzero"`
	Undoable bool           `json:"undoable,omitzero"`
	Rest     instant        `json:"rest,omitzero"` // no wake resumes the run before this
}

func summaryOf(row *driver.StoredRun) (s summary, err error) {
	if len(row.Summary) > 0 {
		if err = json.Unmarshal(row.Summary, &s, eventOptions); err != nil {
			err = fmt.Errorf("saga %s: the stored summary of %s is damaged: %w", row.Saga, row.Key, err)
		}
	}
	return s, err
}

// status returns the row for an ending. The caller keeps the steps from changing.
func (j *journal) status(end *ending, now instant, sum summary) (*driver.Status, error) {
	var unknown, expires instant
	cause := end.err
	for _, s := range j.steps {
		if !s.finished() && s.inDoubt() {
			unknown, expires = earliest(unknown, earliest(s.doubt, s.sent)), earliest(expires, s.expires)
		}
		// A waiting run shows its first failing step.
		if end.state == Waiting && !s.finished() && s.err != nil && s.err.Kind != KindPending && (cause == nil || s.id < cause.step) {
			cause = s.err
		}
	}
	sum.Result, sum.Err, sum.Final = end.result, cause, j.final != nil
	sum.Undoable = slices.ContainsFunc(j.done, func(s *step) bool { return s.undoable && !s.undone })
	if end.due != 0 && len(j.steps) > freeSteps {
		sum.Rest = now.add(min(time.Duration(len(j.steps))*restPerStep, maxRest))
		end.due = max(end.due, sum.Rest)
	}
	data, err := json.Marshal(&sum, eventOptions)
	return &driver.Status{
		State: end.state, Due: end.due.time(), Changed: now.time(),
		Unknown: unknown.time(), Expires: expires.time(), Summary: data,
	}, err
}

// end lets go of the run, once. With no ending it writes nothing, and the
// lease lapses.
func (x *execution) end(end *ending) {
	x.endOnce.Do(func() {
		e := x.engine
		defer e.busy.Done()
		var row driver.StoredRun
		var news bool
		if end != nil {
			row, news = x.release(end)
			if instead := x.interruption(); !row.Exists() && instead != nil && instead.err != end.err {
				end = instead // the last outcome could not be tracked
				row, news = x.release(end)
			}
		}
		x.halt(errEnded)
		x.mu.Lock()
		if x.heartbeat != nil {
			x.heartbeat.Stop()
		}
		x.mu.Unlock()

		x.markCreated(x.haltCause())
		e.watch.ended(x, &row, end)
		if x.slot {
			e.freeSlot()
		}
		e.retire(x)
		if news && e.config.Notify != nil {
			x.notify(&row)
		}
	})
}

var errEnded = errors.New("saga: this execution of the run has ended")

// release commits an ending, and reports whether the application should hear of it.
func (x *execution) release(end *ending) (row driver.StoredRun, news bool) {
	e, now := x.engine, x.engine.now()
	c := &change{events: []*event{{Type: eventRelease, At: now, State: end.state, Due: end.due, Err: end.err, Step: x.ownStep(end.err)}}}

	x.mu.Lock()
	j := &x.journal
	before := j.released
	status, err := j.status(end, now, summary{Worker: e.id, Span: spanText(x.span.SpanContext())})
	child := len(j.start.Ancestors) > 0
	x.mu.Unlock()
	if err != nil {
		x.halt(err)
		return row, false
	}
	// A parked run that only woke to move its other branches is no news.
	again := end.state == Parked && before.State == Parked && before.Err.Code == end.err.Code &&
		before.Err.Step == end.err.Step && x.reason == "wake"
	if again {
		status.Changed = x.changed
	}
	if child && end.state.Finished() {
		c.update = func(tx *Tx) error { return childStates.Put(tx, x.id.String(), fmt.Sprint(end.state, " ", x.epoch)) }
	}
	c.status = status
	if x.commit(c) != nil {
		return row, false
	}

	row = driver.StoredRun{ID: x.id, Ref: x.ref, Fingerprint: x.fingerprint, Status: *status, Epoch: x.epoch, Length: x.length}
	if x.woken.Load() && end.state == Completed && !x.storedAs(Completed) {
		e.alarm.set(0) // something came just before the end, such as a cancel
		row.State = Waiting
		return row, false
	}
	if x.woken.Load() && !end.state.Finished() {
		e.alarm.set(0)
		return row, end.state == Parked && !again // stored as Waiting, so waiters must look for themselves
	}
	if end.due != 0 {
		e.alarm.set(end.due.time().Sub(e.clock.now()))
	}
	x.ended = row
	return row, end.state != Waiting && !again
}

// storedAs reports whether this execution's last write left the run in a state.
func (x *execution) storedAs(state State) bool {
	row, err := x.engine.store.find(x.life, x.ref)
	return err == nil && row.State == state && row.Length == x.length
}

func (x *execution) notify(row *driver.StoredRun) {
	info, err := infoOf(row)
	if err == nil {
		err = guard(func() error {
			x.engine.config.Notify(context.WithoutCancel(x.scope), info)
			return nil
		})
	}
	if err != nil {
		x.engine.config.Logger.Error("folio: Config.Notify failed", "saga", x.ref.Saga, "error", err)
	}
}
