package wide

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/saga"
)

// remoteWait waits for n runs that another process holds for three rounds. It
// reports what waiting costs, and how late the waiters hear of the end.
func remoteWait(ctx context.Context, t *trial, n int) (string, error) {
	database, err := t.database(ctx)
	if err != nil {
		return "", err
	}
	owner, err := t.spawn(ctx, job{Role: "holder", Database: database, Count: n})
	if err != nil {
		return "", err
	}
	var m meter
	rig, err := t.startW3(ctx, setup{on: database, meter: &m})
	if err != nil {
		return "", err
	}
	heard := make([]time.Time, n)
	group, ctx := errgroup.WithContext(ctx)
	for i := range n {
		group.Go(func() error {
			err := rig.run(ctx, i)
			heard[i] = time.Now()
			return err
		})
	}
	var calls float64
	ended := make([]time.Time, n)
	group.Go(func() error {
		// Waiters look often at first; the figure is for the steady state.
		if err := pause(ctx, 2*t.Round); err != nil {
			return err
		}
		if calls, err = m.callRate(ctx, t.Round); err != nil {
			return err
		}
		if err := owner.send(0); err != nil {
			return err
		}
		released := time.Now()
		for i := range ended {
			micros, err := owner.receive()
			if err != nil {
				return err
			}
			ended[i] = released.Add(time.Duration(micros) * time.Microsecond)
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return "", err
	}
	var lags []time.Duration
	for i := range n {
		lags = append(lags, max(0, heard[i].Sub(ended[i])))
	}
	return fmt.Sprintf("heard of the end after %s; %.0f store calls/s while waiting", latency(load.Summarise(lags, time.Second)), calls),
		rig.work.Expect(0)
}

// holder holds its runs until told to go on. It answers with how many
// microseconds after that each one had finished.
func holder(ctx context.Context, t *trial, j job, parent line) error {
	release := make(chan struct{})
	rig, err := hold(ctx, t, j, saga.Config{MaxRuns: 2*j.Count + 2}, release)
	if err != nil {
		return err
	}
	if err := parent.ready(); err != nil {
		return err
	}
	released := time.Now()
	close(release)
	took := make([]time.Duration, j.Count)
	_, err = load.Times(ctx, j.Count, j.Count, func(ctx context.Context, i int) error {
		err := rig.collect(ctx, i)
		took[i] = time.Since(released)
		return err
	})
	if err := cmp.Or(err, rig.work.Expect(j.Count)); err != nil {
		return err
	}
	for _, d := range took {
		if err := parent.send(int(d.Microseconds())); err != nil {
			return err
		}
	}
	return nil
}
