package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

// Sales begin as fast as the workers finish them, within these bounds.
const (
	maxStories = 96
	maxBacklog = 600
)

// storm drives the operations and the faults, and then waits for the calm.
type storm struct {
	trial
	sims     *simulators
	fleet    *fleet
	proxy    *proxy // nil for SQLite
	operator *operator
	counts   *tally

	backlog  atomic.Int64 // runs that are running or waiting
	striking atomic.Bool  // the disaster is under way

	mu           sync.Mutex
	acknowledged map[saga.Ref]Operation
}

func (s *storm) blow(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	raging, abate := context.WithCancel(ctx)
	defer abate()

	// A fault waits for its time and for some operations. By the clock alone, a
	// slow machine would get so many that nothing moved.
	repeat := func(mean time.Duration, spacing int64, fault func(context.Context)) {
		background.Go(func() {
			for next := int64(1); sleep(raging, mean/2+rand.N(mean)); {
				if done := s.counts.get(operations); done >= next {
					next = max(next+spacing, done-4*spacing)
					fault(ctx)
				}
			}
		})
	}
	spacing := int64(10)
	if s.kills > 0 {
		spacing = max(spacing, s.operations/s.kills)
	}
	repeat(killEvery, spacing, s.fleet.kill)
	if canFreeze {
		repeat(freezeEvery, 10*spacing, s.fleet.freeze)
	}
	if s.proxy != nil {
		repeat(cutEvery, 4*spacing, s.proxy.cut)
	}
	if s.disaster != nil {
		s.striking.Store(true)
		background.Go(func() {
			defer s.striking.Store(false)
			if err := s.disaster(ctx, s.counts); err != nil {
				stop(err)
			}
		})
	}

	var told atomic.Bool
	background.Go(func() {
		began := time.Now()
		err := s.tell(ctx, func() bool {
			return s.enough != nil && s.enough.Load() || !s.striking.Load() && time.Since(began) >= s.duration &&
				s.counts.get(operations) >= s.operations && s.counts.get(workersKilled) >= s.kills
		})
		if err != nil {
			stop(err)
		}
		abate()
		s.sims.calm.Store(true)
		told.Store(true)
	})
	return s.watch(ctx, &told)
}

// tell plays one story after another, until there have been enough.
func (s *storm) tell(ctx context.Context, enough func() bool) error {
	stories, ctx := errgroup.WithContext(ctx)
	stories.SetLimit(maxStories)
	for n := uint64(1); !enough() && ctx.Err() == nil; {
		// During a disaster some sales come anyway, to meet the failing store.
		if s.backlog.Load() > maxBacklog && sleep(ctx, 100*time.Millisecond) && !s.striking.Load() {
			continue
		}
		random := rand.New(rand.NewPCG(s.seed, n))
		stages := story(random, n)
		n++
		stories.Go(func() error { return s.enact(ctx, stages, random) })
	}
	return stories.Wait()
}

func (s *storm) enact(ctx context.Context, stages [][]Operation, random *rand.Rand) error {
	for i, stage := range stages {
		if i > 0 {
			if random.IntN(8) > 0 {
				s.awaitEntry(ctx, stages[i-1][0])
			}
			sleep(ctx, time.Duration(random.IntN(8)*random.IntN(20))*time.Millisecond)
		}
		var together errgroup.Group
		for _, op := range stage {
			together.Go(func() error { return s.perform(ctx, op) })
		}
		if err := together.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// awaitEntry gives an invoice a while to reach the ledger. What refers to it
// before that is simply refused, which tests little.
func (s *storm) awaitEntry(ctx context.Context, op Operation) {
	ledger := steps.NewLedger(s.operator.engine)
	for wait := 20 * time.Millisecond; op.Kind == invoice && wait < 2*lease; wait *= 2 {
		if _, err := ledger.Get(ctx, op.key()); err == nil || !sleep(ctx, wait) {
			return
		}
	}
}

func (s *storm) perform(ctx context.Context, op Operation) error {
	if err := s.fleet.perform(ctx, op); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ref := saga.Ref{Saga: op.saga(), Key: op.key().String()}
	switch _, again := s.acknowledged[ref]; {
	case op.Kind == cancel:
		s.counts.add("faults: checkouts cancelled")
	case again:
		s.counts.add("operations: acknowledged a second time")
	default:
		s.acknowledged[ref] = op
		s.counts.add(operations)
	}
	return nil
}

// watch has the operator make rounds until all is told and every run is at rest.
func (s *storm) watch(ctx context.Context, told *atomic.Bool) error {
	moved, reported := time.Now(), time.Now()
	var started, lowest int64
	for sleep(ctx, 250*time.Millisecond) {
		ending := told.Load()
		open, err := s.operator.round(ctx)
		tallies, countErr := s.operator.engine.Counts(ctx)
		if err = errors.Join(err, countErr); err == nil {
			var backlog, parked int64
			for _, c := range tallies {
				if c.State == saga.Parked {
					parked += c.Runs
				} else {
					backlog += c.Runs
				}
			}
			s.backlog.Store(backlog)
			if ending && backlog == 0 && open == 0 {
				// A run may have parked between the round and the count.
				if open, err = s.operator.round(ctx); open == 0 && err == nil {
					return nil
				}
			}
			if n := s.counts.get(operations); n > started || backlog+parked < lowest {
				started, lowest, moved = n, backlog+parked, time.Now()
			}
		}
		if time.Since(moved) > s.patience {
			if err == nil && (open > 0 || s.backlog.Load() > 0) {
				return nil // the checker names the runs that have stalled
			}
			return errors.Join(errors.New("nothing has moved for too long"), err)
		}
		if time.Since(reported) > 10*time.Second {
			reported = time.Now()
			fmt.Fprintf(s.progress, "%d operations, %d kills, %d runs under way\n", started, s.counts.get(workersKilled), s.backlog.Load())
		}
	}
	return context.Cause(ctx)
}
