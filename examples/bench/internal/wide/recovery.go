package wide

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/saga"
)

// victimLease is below the default only to shorten the wait for it.
const victimLease = 5 * time.Second

// recovery kills a process that has n runs in their second step, waits out its
// leases, and times a new engine until it has finished them all.
func recovery(ctx context.Context, t *trial, n int) (string, error) {
	if err := t.needW3(ctx); err != nil {
		return "", err
	}
	database, err := t.database(ctx)
	if err != nil {
		return "", err
	}
	process, err := t.spawn(ctx, job{Role: "victim", Database: database, Count: n})
	if err != nil {
		return "", err
	}
	process.kill()
	if err := pause(ctx, victimLease); err != nil {
		return "", err
	}

	began := time.Now()
	rig, err := t.startW3(ctx, setup{on: database})
	if err != nil {
		return "", err
	}
	if err := until(ctx, rig.Engine, 0, saga.Running); err != nil {
		return "", err
	}
	took := time.Since(began)
	if _, err := load.Times(ctx, callers, n, rig.collect); err != nil {
		return "", err
	}
	return fmt.Sprintf("%.1f s once the leases had ended: %s", took.Seconds(), t.ofW3(n, took)),
		expect("steps executed after the first, which replays", rig.work.Executed(), 2*n)
}

// victim holds its runs until it is killed.
func victim(ctx context.Context, t *trial, j job, parent line) error {
	// A step may use half of MaxRuns.
	config := saga.Config{Lease: victimLease, MaxRuns: 2*j.Count + 2}
	if _, err := hold(ctx, t, j, config, nil); err != nil {
		return err
	}
	return parent.ready()
}

// hold starts the job's runs, and returns once they are all in their second
// step. They stay there until release is closed.
func hold(ctx context.Context, t *trial, j job, config saga.Config, release <-chan struct{}) (rig *w3Rig, err error) {
	var arrived sync.WaitGroup
	arrived.Add(j.Count)
	rig = &w3Rig{}
	rig.saga = rig.work.Saga(func(context.Context) error {
		arrived.Done()
		<-release
		return nil
	})
	if rig.Folio, err = t.start(ctx, setup{on: j.Database, config: config}, rig.saga); err != nil {
		return nil, err
	}
	_, err = load.Times(ctx, callers, j.Count, func(ctx context.Context, i int) error {
		_, err := rig.saga.Start(ctx, rig.Engine, w3.NewOrder(i))
		return err
	})
	if err == nil {
		arrived.Wait()
	}
	return rig, err
}
