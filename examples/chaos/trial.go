package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/econnect"
	"github.com/folio/folio/stores"
	"github.com/folio/folio/stores/bunstore"
)

// trial is one run of the program.
type trial struct {
	db      string
	seed    uint64
	workers int
	// The storm lasts until all three are reached.
	duration          time.Duration
	operations, kills int64
	// enough, if given, ends the storm early once it is set.
	enough *atomic.Bool
	// patience is how long nothing may move before the trial stops waiting.
	patience time.Duration
	progress io.Writer

	// program is the workers' executable. The default is this one.
	program string
	// disaster, if set, runs during the storm, which also lasts until it returns.
	disaster func(context.Context, *tally) error
}

func (t trial) run(ctx context.Context) (r *result, err error) {
	began, prefix := time.Now(), newPrefix()
	store, err := stores.Open(ctx, t.db, bunstore.TablePrefix(prefix))
	if err != nil {
		return nil, err
	}
	defer store.Close()

	r = &result{counts: &tally{}, prefix: prefix}
	if r.evidence, err = t.play(ctx, store, prefix, r.counts); err == nil {
		r.violations, r.took = r.evidence.check(), time.Since(began)
		if r.evidence.count(r.counts); len(r.violations) > 0 {
			return r, nil
		}
	}
	cleanup, done := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer done()
	return r, errors.Join(err, dropTables(cleanup, store, prefix))
}

// play returns only when every worker has ended.
func (t trial) play(ctx context.Context, store saga.Store, prefix string, counts *tally) (*evidence, error) {
	sims, err := newSimulators(t.seed, counts)
	if err != nil {
		return nil, err
	}
	defer sims.close()

	// This engine has no sagas. It serves the webhook, the operator and the checker.
	quiet := slog.New(slog.DiscardHandler)
	engine, err := saga.New(saga.Config{Store: store, Logger: quiet})
	if err != nil {
		return nil, err
	}
	hook, err := econnect.Webhook(engine, econnect.WebhookConfig{Secret: secret, Logger: quiet})
	if err != nil {
		return nil, err
	}
	hookServer := httptest.NewServer(hook)
	defer hookServer.Close()
	sims.econnect.SetWebhook(hookServer.URL, secret)

	s := &storm{trial: t, sims: sims, counts: counts, acknowledged: map[saga.Ref]Operation{}}
	s.operator = &operator{engine: engine, sims: sims, counts: counts, retried: map[saga.RunID]bool{}}
	if err := s.withWorkers(ctx, prefix); err != nil {
		return nil, err
	}
	return gather(ctx, engine, sims, s.acknowledged)
}

func (s *storm) withWorkers(ctx context.Context, prefix string) error {
	alive, dismiss := context.WithCancel(ctx)
	defer dismiss()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s.fleet = &fleet{program: cmp.Or(s.program, self), counts: s.counts}
	o := orders{DB: s.db, Prefix: prefix, Endpoints: s.sims.endpoints()}
	if strings.Contains(s.db, "://") {
		if s.proxy, err = newProxy(alive, s.db, s.counts); err != nil {
			return err
		}
		o.DB = s.proxy.location
	}
	if s.fleet.orders, err = json.Marshal(o); err != nil {
		return err
	}

	group, alive := errgroup.WithContext(alive)
	for range s.workers {
		group.Go(func() error { return s.fleet.keep(alive) })
	}
	group.Go(func() error {
		defer dismiss()
		return s.blow(alive)
	})
	if err = group.Wait(); ctx.Err() != nil {
		return fmt.Errorf("stopped before the check: %w", context.Cause(ctx))
	}
	return err
}
