package saga

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
)

// Action says who acts on a run and why. Both are required, and are kept in
// the run's journal.
type Action struct {
	By  string `json:"by"`
	Why string `json:"why"`
	// Version is that of the Report on which the action was decided. The action
	// is refused with ErrState if another has come since. Without it, the action
	// is refused while the run has yet to take up somebody else's.
	Version int `json:"-"`
}

func (a Action) check() error {
	if strings.TrimSpace(a.By) == "" || strings.TrimSpace(a.Why) == "" {
		return errors.New("saga: an action needs both By and Why")
	}
	if len(a.By) > 256 || len(a.Why) > 4096 {
		return fmt.Errorf("saga: an action is %w: By is limited to 256 bytes and Why to 4,096", ErrTooLarge)
	}
	if driver.Clip(a.By, 256) != a.By || driver.Clip(a.Why, 4096) != a.Why {
		return errors.New("saga: an action's By and Why must be UTF-8")
	}
	return nil
}

// Retry resumes a parked or waiting run now, with its attempts counted afresh
// and its deadline lifted. It overrides no safety rule: a step that may have
// happened and cannot be resent parks again, until it is settled.
//
// It is ErrState where it would change nothing: on a run that has not started,
// that only waits for a timer, a signal or another run, that has an action yet
// to take up, or that is cancelled and has nothing to try again.
func (e *Engine) Retry(ctx context.Context, saga string, key keys.Key, action Action) error {
	return e.operate(ctx, saga, key, action, func(tx *Tx, s *situation) error {
		if s.row.State == Running {
			return s.refuse("is running")
		}
		if why := s.idleRetry(); why != "" {
			return s.refuse(why)
		}
		return s.append(tx, event{Type: eventRetry, By: action.By, Why: action.Why})
	})
}

// RetryAll retries every run that matches, and returns how many. Without
// States it takes the parked ones, and it ignores After and Limit.
func (e *Engine) RetryAll(ctx context.Context, filter Filter, action Action) (retried int, err error) {
	if len(filter.States) == 0 {
		filter.States = []State{Parked}
	}
	filter.After, filter.Limit = RunID{}, maxPage
	for err = action.check(); err == nil; {
		var page []Info
		if page, err = e.List(ctx, filter); err != nil || len(page) == 0 {
			break
		}
		for _, run := range page {
			if err := e.Retry(ctx, run.Saga, run.Key, action); err == nil {
				retried++
			} else if !errors.Is(err, ErrState) {
				return retried, err
			}
		}
		filter.After = page[len(page)-1].ID
	}
	return retried, err
}

// Settlement is an operator's word on a step.
type Settlement struct {
	// Step is the step's ID in the run's Report.
	Step int `json:"step"`
	// Attempts is the step's count of attempts in that Report. It is required
	// with a nil Result, so that the word covers no attempt made since.
	Attempts int `json:"attempts,omitempty"`
	// Result is the JSON of the step's result, if it happened. Nil says that
	// it did not: once the last attempt's deadline has passed, the step is
	// then attempted again, or given up if the run is cancelled.
	Result json.RawMessage `json:"result,omitempty"`
}

// Settle tells a parked or waiting run what became of a step whose outcome is
// unknown, and resumes it. A step that parked the run for another reason can
// be settled as having happened, when somebody has done it by hand.
//
// It is ErrState if the step has a settlement that the run has yet to act on.
// To contradict one that it has acted on takes the Action's Version.
func (e *Engine) Settle(ctx context.Context, saga string, key keys.Key, settlement Settlement, action Action) error {
	if result := jsontext.Value(settlement.Result); result != nil {
		if err := checkResult("the result", result); err != nil {
			return err
		}
		if !result.IsValid() {
			return errors.New("saga: the result is not JSON")
		}
	}
	return e.operate(ctx, saga, key, action, func(tx *Tx, s *situation) error {
		step := s.steps[settlement.Step]
		happened := settlement.Result != nil
		switch {
		case s.row.State == Running:
			return s.refuse("is running")
		case step == nil:
			return fmt.Errorf("%w: %s has no step %d", ErrNotStored, key, settlement.Step)
		case step.settlement != nil, step.word != nil && action.Version == 0 && happened != (len(step.word.payload) > 0):
			return fmt.Errorf("%w: %s", ErrState, s.describe(step.word))
		case !s.settleable(step) || !happened && !step.inDoubt():
			return s.refuse("has no doubt about the outcome of step " + step.name)
		case settlement.Attempts != step.attempts && (settlement.Attempts != 0 || !happened):
			return s.refuse(fmt.Sprintf("has made %d attempts at step %s, and the settlement is for %d", step.attempts, step.name, settlement.Attempts))
		}
		return s.append(tx, event{Type: eventSettle, Step: step.id, By: action.By, Why: action.Why, payload: settlement.Result})
	})
}

func (j *journal) settleable(s *step) bool {
	if s.result != nil || s.settlement != nil {
		return false
	}
	blamed := j.released.State == Parked && j.released.Step == s.id
	return blamed || !s.rejected && (s.inDoubt() || s.blocked)
}

func (j *journal) cancelled() bool { return j.stop != nil && j.stop.Kind == KindCancelled }

// idleRetry says why a retry would change nothing, or returns "".
func (j *journal) idleRetry() string {
	cause, parked := j.released.Err, j.released.State == Parked
	open := func(match func(*step) bool) bool {
		return j.first(func(s *step) bool { return !s.finished() && match(s) }) != nil
	}
	// Timers, signals and other runs take their own time, and a settlement its own course.
	retries := open(func(s *step) bool {
		return s.settlement == nil && s.err != nil && (s.err.Kind != KindPending || !slices.Contains(waits, s.err.Code))
	})
	switch {
	case j.taken < len(j.actions):
		return "has yet to take up the last action"
	case j.cancelled() && parked && cause.Code == codeNoReturn:
		return "is cancelled past a point of no return; cancel it again to close it"
	case j.cancelled() && parked && cause.Code == codeUnknown && !open(func(s *step) bool { return s.finds > 0 || s.undo || isUndoBranch(s.branch) }):
		return "is cancelled, so nothing is sent again; settle the step whose outcome is unknown"
	case parked || cause != nil || retries:
		return ""
	case len(j.steps) == 0:
		return "has not started yet"
	case j.deadline == 0 || j.stop != nil:
		return "has nothing to retry: it waits for a timer, a signal, a settlement or another run"
	}
	return ""
}

var waits = []string{codeSleeping, codeSignalAwaited, codeKeyBusy, codeChildWaiting, codeChildStopping}

// describe says who did what.
func (j *journal) describe(action *event) string {
	what := "retried the run"
	switch {
	case action.Type == eventCancel:
		what = "cancelled the run"
	case action.Type == eventSettle && len(action.payload) > 0:
		what = "settled that step " + j.steps[action.Step].name + " happened"
	case action.Type == eventSettle:
		what = "settled that step " + j.steps[action.Step].name + " did not happen"
	}
	return fmt.Sprintf("%s %s at %s (%s)", action.By, what, action.At.time().Format(time.RFC3339), action.Why)
}

// situation is a run as an action finds it. Its journal includes the requests
// to cancel that the run has not seen.
type situation struct {
	journal
	row driver.StoredRun
}

// refuse says what rules an action out, and who last acted.
func (s *situation) refuse(why string) error {
	if n := len(s.actions); n > 0 {
		why += "; " + s.describe(s.actions[n-1])
	}
	return fmt.Errorf("%w: %s %s", ErrState, s.row.Key, why)
}

// append adds an event to a run that no process owns, and makes it due. The
// run's fence refuses it if one has claimed the run meanwhile.
func (s *situation) append(tx *Tx, ev event) error {
	if s.start.Type == "" {
		return s.refuse("has been pruned")
	}
	ev.At = instantOf(tx.Now())
	entries, err := s.encode([]*event{{Type: eventCommit, Epoch: s.row.Epoch, Worker: tx.stage.engine.id}, &ev})
	status := driver.Status{State: Waiting, Due: ev.At.time(), Changed: ev.At.time(), Unknown: s.row.Unknown, Expires: s.row.Expires}
	tx.run = &driver.RunWrite{ID: s.row.ID, Epoch: s.row.Epoch, Length: s.row.Length, Entries: entries, Status: &status}
	return err
}

// operate is act for an operator, whose action must be decided on the run as it stands.
func (e *Engine) operate(ctx context.Context, saga string, key keys.Key, action Action, decide func(*Tx, *situation) error) error {
	ref, err := refOf(ctx, saga, key)
	if err = errors.Join(action.check(), err); err != nil {
		return err
	}
	return e.act(ctx, ref, func(tx *Tx, s *situation) error {
		switch unseen := slices.IndexFunc(s.actions[s.taken:], func(ev *event) bool { return ev.By != action.By }); {
		case s.row.State.Finished():
			return s.refuse("is already " + string(s.row.State))
		case action.Version == 0 && unseen >= 0:
			return fmt.Errorf("%w: %s, and the run has yet to take that up", ErrState, s.describe(s.actions[s.taken+unseen]))
		case action.Version != 0 && action.Version != 1+len(s.actions):
			return s.refuse("has changed since it was read")
		}
		return decide(tx, s)
	})
}

// act lets decide change a run. Every action writes the run's record of requests
// to cancel, so of two that race, one is decided again after the other.
func (e *Engine) act(ctx context.Context, ref Ref, decide func(*Tx, *situation) error) error {
	for {
		row, err := e.store.find(ctx, ref)
		if err != nil || !row.Exists() {
			return cmp.Or(err, notFound(ref))
		}
		err = e.Update(ctx, func(tx *Tx) error {
			requests, _, err := cancelRequests.Get(tx, row.ID.String())
			var s situation
			if err == nil {
				s.row, err = e.store.find(ctx, ref)
			}
			if err == nil {
				err = e.load(ctx, &s.row, &s.journal, nil)
			}
			if err != nil {
				return err
			}
			s.addCancels(requests, nil)
			return cmp.Or(cancelRequests.Put(tx, row.ID.String(), requests), decide(tx, &s))
		})
		if !errors.Is(err, driver.ErrStale) {
			return err
		}
	}
}

// addCancels applies the requests that the run has not seen.
func (j *journal) addCancels(requests []cancelRequest, observe func(*event)) {
	for j.cancels < len(requests) {
		ev := requests[j.cancels].event(j.cancels + 1)
		if j.apply(&ev); observe != nil {
			observe(&ev)
		}
	}
}

// load reads the journal of a run that this process does not own.
func (e *Engine) load(ctx context.Context, row *driver.StoredRun, j *journal, observe func(*event)) error {
	if err := e.clock.sync(ctx, e.config.Store); err != nil {
		return err
	}
	entries, err := e.store.journal(ctx, row.ID, 0)
	if err == nil {
		err = j.load(entries, row.Key, observe)
	}
	if err != nil {
		return fmt.Errorf("saga %s: reading %s: %w", row.Saga, row.Key, err)
	}
	return nil
}
