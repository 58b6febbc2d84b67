package sagatest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

var errDead = errors.New("sagatest: the process has crashed")

// process is the store as one engine sees it. Once it has crashed, that engine
// can write nothing, claim nothing and call no step.
type process struct {
	saga.Store
	trial   *trial
	dead    bool // guarded by trial.mu
	die     context.CancelFunc
	changed chan struct{}
}

// work runs one process until it crashes, or until no run has anything to do.
func (t *trial) work(ctx context.Context, start bool) (crashed bool, err error) {
	life, die := context.WithCancel(ctx)
	defer die()
	p := &process{Store: t.store, trial: t, die: die, changed: make(chan struct{}, 1)}
	e, err := t.engine(p)
	if err != nil {
		return false, err
	}
	if start {
		err = t.start(life, e)
	}
	var worker sync.WaitGroup
	if err == nil {
		worker.Go(func() { e.Work(life) })
		err = p.awaitIdle(life)
	}
	_ = e.Stop(life) // fails only with life
	worker.Wait()

	t.mu.Lock()
	defer t.mu.Unlock()
	if p.dead {
		err = nil
	}
	return p.dead, errors.Join(err, ctx.Err())
}

func (p *process) awaitIdle(life context.Context) error {
	t := p.trial
	for life.Err() == nil {
		t.mu.Lock()
		wait, due, err := t.store.untilDue(life, t.refs)
		t.mu.Unlock()
		if err != nil || !due || wait > 0 {
			return err
		}
		select {
		case <-p.changed:
		case <-life.Done():
		}
	}
	return nil
}

func (p *process) Claim(ctx context.Context, claim driver.Claim) (driver.Claimed, error) {
	t := p.trial
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.dead {
		return driver.Claimed{}, errDead
	}
	if err := t.store.wakeDue(ctx, t.refs); err != nil {
		return driver.Claimed{}, err
	}
	return p.Store.Claim(ctx, claim)
}

// Commit applies the writes one by one, so that a crash can fall between any two.
func (p *process) Commit(ctx context.Context, writes []driver.Write) (applied []driver.Applied, err error) {
	p.trial.mu.Lock()
	defer p.trial.mu.Unlock()
	for _, w := range writes {
		one, err := p.commit(ctx, w)
		if err != nil {
			return nil, err
		}
		applied = append(applied, one...)
	}
	select {
	case p.changed <- struct{}{}:
	default:
	}
	return applied, nil
}

func (p *process) commit(ctx context.Context, w driver.Write) ([]driver.Applied, error) {
	t := p.trial
	if p.dead {
		return nil, errDead
	}
	if w.Run == nil {
		return p.Store.Commit(ctx, []driver.Write{w})
	}
	t.commits++
	fatal := t.commits == t.crash
	if fatal && !t.committed {
		return nil, p.crash("before")
	}
	applied, err := p.Store.Commit(ctx, []driver.Write{w})
	if run := w.Run.Create; run != nil && err == nil && applied[0].Err == nil && !slices.Contains(t.refs, run.Ref) {
		t.refs = append(t.refs, run.Ref)
	}
	if fatal {
		return nil, p.crash("after")
	}
	return applied, err
}

func (p *process) crash(side string) error {
	t := p.trial
	where := "ahead of the first step"
	if t.lastCall != nil {
		where = fmt.Sprintf("following %v", t.lastCall)
	}
	t.happened = append(t.happened, fmt.Sprintf("a crash %s commit %d, %s", side, t.commits, where))
	p.dead = true
	p.die()
	return errDead
}
