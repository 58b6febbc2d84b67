// Package commit is the engine's way to the store. A Store batches the calls of
// many runs, a Tx stages changes to records and sequences, and a Writer commits
// one run's changes behind its fence and keeps its lease.
package commit

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/journal"
)

// timeout ends a call to a store that has stopped answering.
const timeout = time.Minute

// Store merges the concurrent calls of many runs into few calls of a driver.
// That is the group commit, and it also bounds the connections used.
type Store struct {
	driver.Store
	woke func() // hears that a commit has made a run due

	small, bulky batcher[*request[driver.Write, driver.Applied]]
	finds        batcher[*request[driver.Ref, driver.StoredRun]]
	reads        batcher[*request[string, driver.Record]]
	loads        chan struct{}
	clock        atomic.Pointer[reading]
}

// NewStore returns a Store that calls woke when one of its commits wakes a run.
func NewStore(store driver.Store, woke func()) *Store {
	s := &Store{Store: store, woke: woke, loads: make(chan struct{}, 4)}
	serve(&s.small, 512, store.Commit)
	// Large documents queue apart, so that they hold up no lease or small write.
	serve(&s.bulky, 4, store.Commit)
	serve(&s.finds, 512, store.Find)
	serve(&s.reads, 256, store.Records)
	return s
}

type request[Q, A any] struct {
	questions []Q
	answers   []A
	err       error
}

func serve[Q, A any](b *batcher[*request[Q, A]], size int, call func(context.Context, []Q) ([]A, error)) {
	b.max = size
	b.serve = func(ctx context.Context, requests []*request[Q, A]) {
		questions := make([]Q, 0, len(requests))
		for _, r := range requests {
			questions = append(questions, r.questions...)
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		answers, err := call(ctx, questions)
		if err == nil && len(answers) != len(questions) {
			err = fmt.Errorf("saga: the store gave %d answers to %d questions", len(answers), len(questions))
		}
		for _, r := range requests {
			if r.err = err; err == nil {
				r.answers, answers = answers[:len(r.questions)], answers[len(r.questions):]
			}
		}
	}
}

func ask[Q, A any](ctx context.Context, b *batcher[*request[Q, A]], questions ...Q) ([]A, error) {
	r := &request[Q, A]{questions: questions}
	if err := b.do(ctx, r); err != nil {
		return nil, err
	}
	return r.answers, r.err
}

// First adapts a batch of one to a single answer.
func First[A any](answers []A, err error) (answer A, _ error) {
	if err == nil {
		answer = answers[0]
	}
	return answer, err
}

// Write commits one write.
func (s *Store) Write(ctx context.Context, w driver.Write) (driver.Applied, error) {
	if w.Size() > 128<<10 {
		return First(ask(ctx, &s.bulky, w))
	}
	return First(ask(ctx, &s.small, w))
}

// Run finds one run.
func (s *Store) Run(ctx context.Context, ref driver.Ref) (driver.StoredRun, error) {
	return First(ask(ctx, &s.finds, ref))
}

// Journal reads a journal, beside no more than a few others.
func (s *Store) Journal(ctx context.Context, id driver.RunID, skip int64) ([][]byte, error) {
	select {
	case s.loads <- struct{}{}:
		defer func() { <-s.loads }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.Store.Journal(ctx, id, skip)
}

// Claim leases runs, and sets the clock by the answer.
func (s *Store) Claim(ctx context.Context, claim driver.Claim) (driver.Claimed, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	claimed, err := s.Store.Claim(ctx, claim)
	if err == nil {
		s.clock.Store(&reading{claimed.Now.UTC(), time.Now()})
	}
	return claimed, err
}

// reading is the store's clock, and this machine's when it was read.
type reading struct{ store, local time.Time }

// Time follows the store's clock, so that every process agrees on when a retry
// is due or a key expires, whatever its own clock says. It lags by at most one
// round trip, and needs an earlier Sync or Claim.
func (s *Store) Time() time.Time {
	r := s.clock.Load()
	return r.store.Add(time.Since(r.local)).Truncate(time.Microsecond)
}

// Instant is Time as the journal holds it.
func (s *Store) Instant() journal.Instant { return journal.InstantOf(s.Time()) }

// Sync reads the clock through a store, unless that was done lately. It asks the
// wall clock too, as the monotonic one stands still while a machine is suspended.
func (s *Store) Sync(ctx context.Context, through driver.Store) error {
	if r := s.clock.Load(); r != nil && max(time.Since(r.local), time.Since(r.local.Round(0))) < 10*time.Second {
		return nil
	}
	now, err := through.Now(ctx)
	if err != nil {
		return fmt.Errorf("saga: reading the store's clock: %w", err)
	}
	s.clock.Store(&reading{now.UTC(), time.Now()})
	return nil
}

// Pause sleeps, and reports false if ctx ended first.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
