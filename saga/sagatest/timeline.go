package sagatest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

// timeline is a store whose clock can skip ahead. The store under it keeps its
// own time, so a run that is due only on this clock has to be woken.
type timeline struct {
	saga.Store
	ahead  atomic.Int64
	passed time.Duration // in all skips
}

func (s *timeline) skipped() time.Duration { return time.Duration(s.ahead.Load()) }

func (s *timeline) Now(ctx context.Context) (time.Time, error) {
	now, err := s.Store.Now(ctx)
	return now.Add(s.skipped()), err
}

func (s *timeline) Claim(ctx context.Context, claim driver.Claim) (driver.Claimed, error) {
	claimed, err := s.Store.Claim(ctx, claim)
	claimed.Now, claimed.Next = claimed.Now.Add(s.skipped()), time.Time{}
	return claimed, err
}

// skip moves the clock by d. tell may pass some of that time itself, as
// time.Sleep does in a synctest bubble.
func (s *timeline) skip(ctx context.Context, d time.Duration, tell func(time.Duration)) error {
	if d > 0 {
		s.passed += d
		began := time.Now()
		if tell != nil {
			tell(d)
		}
		s.ahead.Add(int64(max(0, d-time.Since(began)).Round(time.Microsecond)))
	}
	return ctx.Err()
}

// untilDue returns how long it is until one of the runs has work, if one ever
// has. A running one has it now.
func (s *timeline) untilDue(ctx context.Context, refs []saga.Ref) (wait time.Duration, due bool, err error) {
	runs, now, err := s.read(ctx, refs)
	for _, run := range runs {
		if run.State == saga.Running {
			return 0, true, err
		}
		if left := run.Due.Sub(now); !run.Due.IsZero() && (!due || left < wait) {
			wait, due = left, true
		}
	}
	return wait, due, err
}

// wakeDue lets the store see that runs have come due.
func (s *timeline) wakeDue(ctx context.Context, refs []saga.Ref) error {
	return s.each(ctx, refs, func(run driver.StoredRun, now time.Time) *driver.Write {
		if run.State == saga.Running || run.Due.IsZero() || run.Due.After(now) {
			return nil
		}
		return &driver.Write{Wake: []saga.RunID{run.ID}}
	})
}

func (s *timeline) expireLeases(ctx context.Context, refs []saga.Ref) error {
	return s.each(ctx, refs, func(run driver.StoredRun, _ time.Time) *driver.Write {
		if run.State != saga.Running {
			return nil
		}
		return &driver.Write{Run: &driver.RunWrite{ID: run.ID, Epoch: run.Epoch, Lease: time.Microsecond}}
	})
}

// each commits the write, if any, that change returns for each run.
func (s *timeline) each(ctx context.Context, refs []saga.Ref, change func(driver.StoredRun, time.Time) *driver.Write) error {
	runs, now, err := s.read(ctx, refs)
	var writes []driver.Write
	for _, run := range runs {
		if w := change(run, now); w != nil {
			writes = append(writes, *w)
		}
	}
	if err != nil || len(writes) == 0 {
		return err
	}
	applied, err := s.Commit(ctx, writes)
	for _, a := range applied {
		err = errors.Join(err, a.Err)
	}
	return err
}

func (s *timeline) read(ctx context.Context, refs []saga.Ref) ([]driver.StoredRun, time.Time, error) {
	runs, err := s.Find(ctx, refs)
	for i, run := range runs {
		if run.Queue != "" && run.Due.IsZero() {
			runs[i].Due = run.Changed.Add(time.Minute) // its queue is held, and is probed as time passes
		}
	}
	now, clockErr := s.Now(ctx)
	return runs, now, errors.Join(err, clockErr)
}
