package modeltest

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

const lease = 15 * time.Second

// fault is what befalls one call of the store.
type fault string

const (
	refused      fault = "error before applying"
	ackLost      fault = "lost acknowledgement"
	diesBefore   fault = "death before applying"
	diesAfter    fault = "death after applying"
	frozenBefore fault = "freeze before applying"
	frozenAfter  fault = "freeze after applying"
	shutDown     fault = "graceful stop"
)

var (
	faults   = []fault{refused, ackLost, diesBefore, diesAfter, frozenBefore, frozenAfter, shutDown}
	errStore = errors.New("the store is unreachable")
	errDead  = errors.New("the process is dead")
)

// process is an engine, and the store as that engine sees it.
type process struct {
	saga.Store
	trial  *trial
	slot   int
	engine *saga.Engine

	dead, replaced atomic.Bool
	thaw           atomic.Pointer[time.Time]
}

func (t *trial) newEngine(store saga.Store) *saga.Engine {
	// Polling is rare, to keep days of waiting cheap.
	config := saga.Config{Store: store, Lease: lease, Poll: 12 * time.Hour, Logger: slog.New(slog.DiscardHandler)}
	e, err := saga.New(config, t.root, t.child, t.rival)
	if err != nil {
		panic(err)
	}
	return e
}

// boot starts a process in one of the two slots.
func (t *trial) boot(slot int) {
	p := &process{Store: t.store, trial: t, slot: slot}
	p.engine = t.newEngine(p)
	t.all.Store(p.engine, p)
	t.live[slot].Store(p)
	t.background.Go(func() {
		p.engine.Work(t.ctx)
		<-t.ctx.Done()
		_ = p.engine.Stop(t.ctx)
	})
}

func (t *trial) isDead(e *saga.Engine) bool {
	p, _ := t.all.Load(e)
	return p.(*process).dead.Load()
}

// replace stops the process and boots another.
func (p *process) replace(dies bool) {
	t := p.trial
	ctx, kill := context.WithCancel(t.ctx)
	if dies {
		p.dead.Store(true)
		kill()
	}
	t.background.Go(func() {
		defer kill()
		_ = p.engine.Stop(ctx)
		if !p.replaced.Swap(true) {
			t.boot(p.slot)
		}
	})
}

// cutOff waits out a freeze, and reports whether the process is dead.
func (p *process) cutOff() bool {
	if until := p.thaw.Load(); until != nil {
		time.Sleep(time.Until(*until))
	}
	return p.dead.Load()
}

// through makes one call of the store, with the fault that is planned for it.
func through[T any](p *process, method string, call func() (T, error)) (none T, _ error) {
	t := p.trial
	f := t.plan[t.storeCalls.Add(1)]
	if f != "" {
		t.logf("process %d: %s of %s", p.slot, f, method)
	}
	strike := func(dies, frozen fault) {
		switch f {
		case dies:
			p.replace(true)
		case frozen:
			p.thaw.Store(new(time.Now().Add(2*lease + time.Second)))
			// Stands in for the other process's polling.
			t.background.Go(func() {
				time.Sleep(lease + time.Second)
				t.live[1-p.slot].Load().replace(false)
			})
		}
	}
	if f == shutDown {
		p.replace(false)
	}
	if strike(diesBefore, frozenBefore); p.cutOff() || f == refused {
		return none, errStore
	}
	v, err := call()
	if strike(diesAfter, frozenAfter); p.cutOff() || f == ackLost {
		return none, errStore
	}
	return v, err
}

// A process's announcements of its sagas change no run, so they meet no faults.
func announcement(key string) bool { return strings.Contains(key, "folio.sagas") }

func (p *process) Commit(ctx context.Context, writes []driver.Write) ([]driver.Applied, error) {
	if w := writes[0]; len(writes) == 1 && len(w.Records) == 1 && announcement(w.Records[0].Key) {
		return p.Store.Commit(ctx, writes)
	}
	return through(p, "Commit", func() ([]driver.Applied, error) { return p.Store.Commit(ctx, writes) })
}

func (p *process) Records(ctx context.Context, keys []string) ([]driver.Record, error) {
	if len(keys) == 1 && announcement(keys[0]) {
		return p.Store.Records(ctx, keys)
	}
	return through(p, "Records", func() ([]driver.Record, error) { return p.Store.Records(ctx, keys) })
}

func (p *process) Find(ctx context.Context, refs []saga.Ref) ([]driver.StoredRun, error) {
	return through(p, "Find", func() ([]driver.StoredRun, error) { return p.Store.Find(ctx, refs) })
}

func (p *process) Claim(ctx context.Context, claim driver.Claim) (driver.Claimed, error) {
	return through(p, "Claim", func() (driver.Claimed, error) { return p.Store.Claim(ctx, claim) })
}

func (p *process) Journal(ctx context.Context, id saga.RunID, skip int64) ([][]byte, error) {
	return through(p, "Journal", func() ([][]byte, error) { return p.Store.Journal(ctx, id, skip) })
}

func (p *process) Now(ctx context.Context) (time.Time, error) {
	return through(p, "Now", func() (time.Time, error) { return p.Store.Now(ctx) })
}

func (p *process) Numbers(ctx context.Context, query saga.NumberQuery) (_ []saga.Number, last int64, err error) {
	numbers, err := through(p, "Numbers", func() (numbers []saga.Number, err error) {
		numbers, last, err = p.Store.Numbers(ctx, query)
		return numbers, err
	})
	return numbers, last, err
}
