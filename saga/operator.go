package saga

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
}

func (a Action) check() error {
	if strings.TrimSpace(a.By) == "" || strings.TrimSpace(a.Why) == "" {
		return errors.New("saga: an action needs both By and Why")
	}
	if len(a.By) > 256 || len(a.Why) > 4096 {
		return fmt.Errorf("saga: an action is %w: By is limited to 256 bytes and Why to 4,096", ErrTooLarge)
	}
	if clip(a.By, 256) != a.By || clip(a.Why, 4096) != a.Why {
		return errors.New("saga: an action's By and Why must be UTF-8")
	}
	return nil
}

// Retry resumes a parked or waiting run now, with its attempts counted afresh
// and its deadline lifted. It overrides no safety rule: a step that may have
// happened and cannot be resent parks again, until it is settled.
func (e *Engine) Retry(ctx context.Context, saga string, key keys.Key, action Action) error {
	return e.operate(ctx, saga, key, action, func(*journal) (event, error) { return event{Type: eventRetry}, nil })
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
func (e *Engine) Settle(ctx context.Context, saga string, key keys.Key, settlement Settlement, action Action) error {
	if result := jsontext.Value(settlement.Result); result != nil {
		if err := checkResult("the result", result); err != nil {
			return err
		}
		if !result.IsValid() {
			return errors.New("saga: the result is not JSON")
		}
	}
	return e.operate(ctx, saga, key, action, func(j *journal) (event, error) {
		s := j.steps[settlement.Step]
		if s == nil {
			return event{}, fmt.Errorf("%w: %s has no step %d", ErrNotFound, key, settlement.Step)
		}
		if !j.settleable(s) || settlement.Result == nil && !s.inDoubt() {
			return event{}, fmt.Errorf("%w: the outcome of step %s is not in doubt", ErrState, s.name)
		}
		if settlement.Attempts != s.attempts && (settlement.Attempts != 0 || settlement.Result == nil) {
			return event{}, fmt.Errorf("%w: step %s has made %d attempts, and the settlement is for %d", ErrState, s.name, s.attempts, settlement.Attempts)
		}
		return event{Type: eventSettle, Step: s.id, payload: settlement.Result}, nil
	})
}

func (j *journal) settleable(s *step) bool {
	if s.result != nil {
		return false
	}
	blamed := j.released.State == Parked && j.released.Step == s.id
	return blamed || !s.rejected && (s.inDoubt() || s.blocked)
}

func (e *Engine) operate(ctx context.Context, saga string, key keys.Key, action Action, decide func(*journal) (event, error)) error {
	if err := action.check(); err != nil {
		return err
	}
	for {
		row, err := e.lookUp(ctx, saga, key)
		if err != nil {
			return err
		}
		if row.State != Parked && row.State != Waiting {
			return fmt.Errorf("%w: %s is %s", ErrState, row.Key, row.State)
		}
		err = e.act(ctx, &row, func(j *journal) (event, error) {
			ev, err := decide(j)
			ev.By, ev.Why = action.By, action.Why
			return ev, err
		})
		if !errors.Is(err, driver.ErrStale) {
			return err
		}
	}
}

// act appends an event to a run that no process owns, and makes it due. The
// run's fence refuses it with ErrStale if one has claimed it meanwhile.
func (e *Engine) act(ctx context.Context, row *driver.StoredRun, decide func(*journal) (event, error)) error {
	var j journal
	if err := e.load(ctx, row, &j, nil); err != nil {
		return err
	}
	if j.start.Type == "" {
		return fmt.Errorf("%w: the journal of %s has been pruned", ErrState, row.Key)
	}
	ev, err := decide(&j)
	if err != nil {
		return err
	}
	ev.At = e.now()
	entries, err := j.encode([]*event{{Type: eventCommit, Epoch: row.Epoch, Worker: e.id}, &ev})
	if err != nil {
		return err
	}
	status := driver.Status{State: Waiting, Due: ev.At.time(), Changed: ev.At.time(), Unknown: row.Unknown, Expires: row.Expires}
	applied, err := e.store.commit(ctx, driver.Write{Run: &driver.RunWrite{ID: row.ID, Epoch: row.Epoch, Length: row.Length, Entries: entries, Status: &status}})
	e.alarm.set(0)
	return errors.Join(err, applied.Err)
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

// Prune deletes the journals of up to limit runs, of any tenant, that finished
// more than age ago, and returns how many. Their inputs and attempts are gone.
// Keys, results, numbers and records stay, so a pruned key still replays and
// still detects a conflict. A child is left alone until its outermost parent
// has finished. Nothing is ever deleted otherwise.
func (e *Engine) Prune(ctx context.Context, age time.Duration, limit int) (int, error) {
	if age < 0 || limit < 1 {
		return 0, errors.New("saga: Prune needs an age of zero or more and a limit of one or more")
	}
	now, err := e.store.Now(ctx)
	if err != nil {
		return 0, err
	}
	return e.store.Prune(ctx, now.Add(-age), limit)
}
