package saga_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/memory"
	"github.com/folio/folio/stores/storetest/faulty"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	order    = keys.Order("1042")
	operator = saga.Action{By: "on-call", Why: "a test"}
	errLost  = errors.New("the reply was lost")
)

// world is one store with its processes, on a clock that jumps whenever every
// goroutine waits. stores/storetest runs the engine on the SQL databases.
type world struct {
	*testing.T
	ctx   context.Context
	store *memory.Store

	mu      sync.Mutex
	effects []string
}

func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// Without a limit, a run that never ends would spin the clock for ever.
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Hour)
		defer cancel()
		test(&world{T: t, ctx: ctx, store: memory.New()})
	})
}

// process is an engine whose link to the store can fail.
type process struct {
	*saga.Engine
	link *link
}

func (w *world) idle(config saga.Config, sagas ...saga.Definition) *process {
	p := &process{link: new(link)}
	p.link.Store = faulty.New(w.store, p.link.observe)
	config.Store = p.link
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.Poll == 0 {
		config.Poll = 5 * time.Second
	}
	var err error
	p.Engine, err = saga.New(config, sagas...)
	require.NoError(w, err)
	w.Cleanup(p.kill)
	return p
}

func (w *world) bootWith(config saga.Config, sagas ...saga.Definition) *process {
	p := w.idle(config, sagas...)
	go p.Work(w.ctx)
	return p
}

func (w *world) boot(sagas ...saga.Definition) *process { return w.bootWith(saga.Config{}, sagas...) }

// kill ends a process as a crash would: it writes nothing more.
func (p *process) kill() {
	p.link.Cut()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = p.Stop(ctx)
}

type link struct {
	*faulty.Store
	commits atomic.Int64
	loads   atomic.Int64
	// around, if set, replaces each commit.
	around func(writes []driver.Write, commit func() ([]driver.Applied, error)) ([]driver.Applied, error)
}

var errDown = faulty.ErrCut

func (l *link) observe(_ context.Context, call *faulty.Call, do func() error) error {
	if call.Method == "Journal" {
		l.loads.Add(1)
	}
	if call.Method != "Commit" || l.IsCut() {
		return do()
	}
	if call.Writes[0].Run != nil {
		l.commits.Add(1)
	}
	if l.around == nil {
		return do()
	}
	_, err := l.around(call.Writes, func() ([]driver.Applied, error) {
		err := do()
		return call.Applied, err
	})
	return err
}

func (w *world) did(effect string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.effects = append(w.effects, effect)
}

func (w *world) log() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.effects)
}

func (w *world) count(effect string) int {
	return len(slices.DeleteFunc(w.log(), func(e string) bool { return e != effect }))
}

type step = saga.Step[string, string]

// errHang makes an attempt wait for the end of its context.
var errHang = errors.New("hang")

// step logs each call by its name, and gives the outcomes in turn before it succeeds.
func (w *world) step(name string, outcomes ...error) step {
	var calls atomic.Int64
	return step{Name: name, Do: func(ctx context.Context, _ *saga.Call, in string) (string, error) {
		w.did(name)
		if n := int(calls.Add(1)); n <= len(outcomes) {
			if errors.Is(outcomes[n-1], errHang) {
				<-ctx.Done()
				return "", ctx.Err()
			}
			return "", outcomes[n-1]
		}
		return name + ":" + in, nil
	}}
}

func (w *world) undoable(name string, outcomes ...error) step {
	s := w.step(name, outcomes...)
	s.Undo = func(context.Context, *saga.Call, string, string) error {
		w.did("undo " + name)
		return nil
	}
	return s
}

func define[Out any](name string, f func(*saga.Run, string) (Out, error)) *saga.Saga[string, Out] {
	return saga.Define(name, keys.Order, f)
}

// chain is a saga that calls steps in order and returns the last one's result.
func chain(name string, steps ...step) *saga.Saga[string, string] {
	return define(name, func(r *saga.Run, in string) (out string, err error) {
		for _, s := range steps {
			if out, err = s.Call(r, in); err != nil {
				return "", err
			}
		}
		return out, nil
	})
}

// start starts order 1042 and lets it get as far as it can without time passing.
func start[Out any](w *world, p *process, s *saga.Saga[string, Out], options ...saga.StartOption) *saga.Handle[Out] {
	h, err := s.Start(w.ctx, p.Engine, "1042", options...)
	require.NoError(w, err)
	synctest.Wait()
	return h
}

func run[Out any](w *world, p *process, s *saga.Saga[string, Out]) (Out, error) {
	return s.Run(w.ctx, p.Engine, "1042")
}

func mustRun[Out any](w *world, p *process, s *saga.Saga[string, Out]) Out {
	w.Helper()
	out, err := run(w, p, s)
	require.NoError(w, err)
	return out
}

func parked[Out any](w *world, p *process, s *saga.Saga[string, Out], code string) saga.Error {
	w.Helper()
	_, err := run(w, p, s)
	require.ErrorIs(w, err, &saga.Error{Kind: saga.KindParked, Code: code})
	cause, _ := errors.AsType[*saga.Error](err)
	return *cause
}

func (w *world) inspect(p *process, name string) *saga.Report {
	report, err := p.Inspect(w.ctx, name, order)
	require.NoError(w, err)
	return report
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func times(n int, err error) []error { return slices.Repeat([]error{err}, n) }
