package saga

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// Config configures an Engine. Only Store is required.
type Config struct {
	// Store holds all state. Any number of engines may share one.
	Store Store

	// Lease is how long a run stays with a process that has gone silent.
	// A live process renews it. The default is 15 seconds.
	Lease time.Duration

	// Poll is how often Work looks for runs that other processes left or
	// woke. Runs started or woken here do not wait for it. The default is
	// 500 milliseconds.
	Poll time.Duration

	// MaxRuns bounds the runs that execute at once in this process. At the
	// bound Saga.Run blocks, and Saga.Start leaves the run in the store for
	// the next free worker. The default is 4,096.
	MaxRuns int

	// Notify is called after this process has parked or finished a run, with
	// a context that carries its tenant. A crash can lose the call, so what
	// must happen belongs in a step.
	Notify func(context.Context, Info)

	// Logger defaults to slog.Default.
	Logger *slog.Logger

	// TracerProvider and MeterProvider default to the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider

	// OmitReplaySpans turns off the saga.replay spans.
	OmitReplaySpans bool

	// RedactKey rewrites business keys for spans and logs, as a key may hold
	// a person's id. By default they appear as they are.
	RedactKey func(key string) string
}

// Engine executes sagas on a store. It is safe for concurrent use.
type Engine struct {
	config Config
	id     string // tells this process's writes from others'
	sagas  map[string]*definition
	names  []string
	store  *batchedStore
	clock  clock
	gates  gates
	watch  *observer

	slots   chan struct{} // one element for each executing run
	working atomic.Int32  // calls of Work
	alarm   alarm         // when Work should look next

	// draining ends when Stop is called, and alive when its patience does.
	draining, alive context.Context
	drain, kill     context.CancelFunc
	busy            sync.WaitGroup

	mu        sync.Mutex
	executing map[Ref]*execution
	waiters   map[Ref]*waiters
}

// Definition is a Saga of any types.
type Definition interface {
	definition() (*definition, error)
}

// New returns an engine for the given sagas, child sagas included. It starts
// nothing: call Work for retries, timers and recovery, and Stop at shutdown.
// An engine with no sagas still serves an operator.
func New(config Config, sagas ...Definition) (*Engine, error) {
	if config.Store == nil {
		return nil, errors.New("saga: Config.Store is nil")
	}
	if config.Lease < 0 || config.Poll < 0 || config.MaxRuns < 0 {
		return nil, errors.New("saga: Config.Lease, Poll and MaxRuns cannot be negative")
	}
	config.Lease = max(cmp.Or(config.Lease, 15*time.Second), 10*time.Millisecond)
	config.Poll = cmp.Or(config.Poll, 500*time.Millisecond)
	config.MaxRuns = cmp.Or(config.MaxRuns, 4096)
	config.Logger = cmp.Or(config.Logger, slog.Default())

	watch, err := newObserver(config)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		config:    config,
		id:        rand.Text()[:12],
		sagas:     map[string]*definition{},
		gates:     gates{slots: config.MaxRuns},
		watch:     watch,
		slots:     make(chan struct{}, config.MaxRuns),
		alarm:     alarm{changed: make(chan struct{}, 1)},
		executing: map[Ref]*execution{},
		waiters:   map[Ref]*waiters{},
	}
	for _, s := range sagas {
		if err := e.register(s); err != nil {
			return nil, err
		}
	}
	e.draining, e.drain = context.WithCancel(context.Background())
	e.alive, e.kill = context.WithCancel(context.Background())
	e.store = newBatchedStore(config.Store)
	return e, nil
}

func (e *Engine) register(s Definition) error {
	if s == nil {
		return errUndefined
	}
	def, err := s.definition()
	if err != nil {
		return err
	}
	if e.sagas[def.name] != nil {
		return fmt.Errorf("saga: two sagas are named %s", def.name)
	}
	e.sagas[def.name] = def
	e.names = append(e.names, def.name)
	return nil
}

// Stop shuts the engine down. No new attempt starts, those under way may
// finish, and their runs are handed back to the store. If ctx ends first the
// attempts are interrupted and Stop returns the context's error at once. Their
// outcomes are unknown, and are recorded as such if the process lives on: call
// Stop again to wait for that. It never fails or undoes a run.
func (e *Engine) Stop(ctx context.Context) error {
	e.mu.Lock()
	e.drain()
	e.mu.Unlock()
	defer e.kill()

	idle := make(chan struct{})
	go func() {
		e.busy.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// enter counts work that Stop must wait for, unless it is too late for that.
// The caller ends it with busy.Done.
func (e *Engine) enter() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.draining.Err() != nil {
		return false
	}
	e.busy.Add(1)
	return true
}

func (e *Engine) takeSlot(ctx context.Context) error {
	if e.trySlot() {
		return nil
	}
	select {
	case e.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.draining.Done():
		return ErrStopped
	}
}

func (e *Engine) trySlot() bool {
	select {
	case e.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (e *Engine) freeSlot() { <-e.slots }
