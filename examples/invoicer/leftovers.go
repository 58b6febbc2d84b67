package main

import (
	"context"
	"errors"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/folio/folio/saga"
)

// leftoverTime bounds what a send spends on files that it was not given.
const leftoverTime = 5 * time.Second

// finishLeftovers carries on the runs that an earlier send left for this same
// endpoint, since each may hold a number that the provider has yet to see. They
// get no line, and do not change the exit code.
func (s *sender) finishLeftovers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leftoverTime)
	defer cancel()
	deadline, _ := ctx.Deadline()
	// After an error there are none, and the next send looks again.
	runs, _ := s.engine.List(ctx, saga.Filter{Saga: s.issue.Name(), States: []saga.State{saga.Running, saga.Waiting}, Limit: 1000})

	var group errgroup.Group
	group.SetLimit(s.concurrency)
	for _, info := range runs {
		group.Go(func() error {
			if info.Due.After(deadline) || !s.boundHere(ctx, info.Key) {
				return nil
			}
			handle, err := s.issue.Get(ctx, s.engine, info.Key)
			if err == nil {
				_, err = handle.Wait(ctx)
			}
			if err == nil && !handle.Replayed() {
				log.Printf("%s, which an earlier send left unfinished, is now sent", info.Key)
			} else if errors.Is(err, saga.ErrRejected) {
				log.Printf("%s, which an earlier send left unfinished, was rejected: %q", info.Key, err)
			}
			return nil
		})
	}
	_ = group.Wait()

	counts, _ := s.engine.Counts(ctx)
	for _, count := range counts {
		log.Printf("the database has %d %s runs of %s", count.Runs, count.State, count.Saga)
	}
}
