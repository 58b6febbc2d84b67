package storetest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/storetest/faulty"
)

// process is an engine at work behind a connection that can fail.
type process struct {
	*faulty.Store
	engine *saga.Engine

	lossy   atomic.Bool // every other commit applies, but reports an error
	commits atomic.Int64
}

func (p *process) around(_ context.Context, call *faulty.Call, do func() error) error {
	err := do()
	if call.Method == "Commit" && p.lossy.Load() && p.commits.Add(1)%2 == 1 {
		return faulty.ErrCut
	}
	return err
}

// longLease outlasts any pause of a busy machine.
const longLease = time.Minute

func (t *tester) boot(lease time.Duration, sagas ...saga.Definition) *process {
	t.Helper()
	p := new(process)
	p.Store = faulty.New(t.store, p.around)
	var err error
	p.engine, err = saga.New(saga.Config{Store: p, Lease: lease, Poll: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}, sagas...)
	require.NoError(t, err)
	go p.engine.Work(context.Background())
	t.Cleanup(func() {
		p.Restore()
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = p.engine.Stop(ctx) // a check that failed may have left a step hanging
	})
	return p
}

// ctx ends a wait that a faulty store would make endless.
func (t *tester) ctx() context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func (t *tester) awaitState(key keys.Key, state saga.State) {
	t.Helper()
	r := &run{ref: saga.Ref{Saga: sagaName, Key: key.String()}}
	for ctx := t.ctx(); t.find(r).State != state; time.Sleep(5 * time.Millisecond) {
		require.NotEqual(t, saga.Parked, t.find(r).State, "%s", t.find(r).Summary)
		require.NoError(t, ctx.Err(), "%s never became %s", key, state)
	}
}

type order struct {
	ID   string
	Body string
}

func orderKey(o order) keys.Key { return keys.Order(o.ID) }

// effects is the outside world: it notes what steps did.
type effects struct {
	mu   sync.Mutex
	done []string
}

func (e *effects) add(effect string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.done = append(e.done, effect)
}

func (e *effects) all() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.done)
}

// step returns a step that notes "name id", and "undo name id" if undone.
func (e *effects) step(name string) saga.Step[order, string] {
	return saga.Step[order, string]{
		Name: name,
		Do: func(_ context.Context, _ *saga.Call, o order) (string, error) {
			e.add(name + " " + o.ID)
			return name + " " + o.ID, nil
		},
		Undo: func(_ context.Context, _ *saga.Call, o order, _ string) error {
			e.add("undo " + name + " " + o.ID)
			return nil
		},
	}
}

var quickRetry = saga.Retry{Initial: time.Millisecond, Max: 5 * time.Millisecond}

var assignNumber = saga.Step[order, int64]{
	Name: "number", Retry: quickRetry,
	Do: func(_ context.Context, call *saga.Call, o order) (int64, error) {
		var number *int64
		err := call.Update(func(tx *saga.Tx) (err error) {
			number, err = tx.Next("invoices", o.ID, 0)
			return err
		})
		if err != nil {
			return 0, err
		}
		return *number, nil
	},
}

// invoicing returns a saga that takes a number, calls send and yields the number.
func invoicing(send saga.Step[order, string]) *saga.Saga[order, int64] {
	return saga.Define(sagaName, orderKey, func(r *saga.Run, o order) (int64, error) {
		number, err := assignNumber.Call(r, o)
		if err == nil {
			_, err = send.Call(r, o)
		}
		return number, err
	})
}
