package saga

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limit bounds the attempts that one process makes. A run that would wait
// long for its turn goes back to the store, and so holds up no other.
type Limit struct {
	// Name makes every step with that name share one limit, which the first
	// of them to run defines. A delay that any of them is asked for, such as a
	// Retry-After, then holds back all. Without it a step has its own limit.
	Name string
	// Concurrency is how many attempts may be under way. The default is half
	// of Config.MaxRuns, so that one dead destination cannot take every slot.
	Concurrency int
	// Rate is how many attempts may start each second. Zero is no limit.
	Rate float64
}

func (l Limit) check() error {
	if l.Concurrency < 0 || l.Rate < 0 || math.IsNaN(l.Rate) {
		return errors.New("its Limit has a negative field")
	}
	return nil
}

// The longest that a run keeps its slot while it waits its turn. A fan-out
// waits longer, since it has to replay every branch when it comes back.
const (
	runPatience    = time.Second
	branchPatience = 10 * time.Second
)

// gates holds the state of each limit.
type gates struct {
	slots int
	all   sync.Map // gateName to *gate
}

type gateName struct{ limit, step string }

type gate struct {
	places chan struct{}
	queue  chan struct{} // one element for each attempt that waits in its slot
	pace   *rate.Limiter

	mu        sync.Mutex
	heldUntil time.Time
	typical   time.Duration // how long a place is kept
	lastTurn  time.Time     // the latest time for which a run was sent away
}

func (g *gates) get(limit Limit, step string) *gate {
	name := gateName{limit: limit.Name}
	if limit.Name == "" {
		name.step = step
	}
	found, ok := g.all.Load(name)
	if !ok {
		found, _ = g.all.LoadOrStore(name, &gate{
			places: make(chan struct{}, cmp.Or(limit.Concurrency, max(1, g.slots/2))),
			queue:  make(chan struct{}, max(1, g.slots/8)),
			pace:   rate.NewLimiter(cmp.Or(rate.Limit(limit.Rate), rate.Inf), 1),
		})
	}
	return found.(*gate)
}

// hold keeps back every attempt under a named limit.
func (g *gates) hold(limit Limit, d time.Duration) {
	if limit.Name == "" {
		return
	}
	gate := g.get(limit, "")
	gate.mu.Lock()
	defer gate.mu.Unlock()
	if until := time.Now().Add(d); until.After(gate.heldUntil) {
		gate.heldUntil = until
	}
}

// enter takes a place, if it gets one in time.
func (g *gate) enter(ctx context.Context, patience time.Duration) bool {
	if g.held() > 0 || !g.wait(ctx, patience) {
		return false
	}
	if g.held() > 0 {
		<-g.places
		return false
	}
	return true
}

func (g *gate) wait(ctx context.Context, patience time.Duration) bool {
	if g.pace.Limit() == rate.Inf {
		select {
		case g.places <- struct{}{}:
			return true
		default:
		}
	}
	select {
	case g.queue <- struct{}{}:
		defer func() { <-g.queue }()
	default:
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case g.places <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	if g.pace.Wait(ctx) != nil {
		<-g.places
		return false
	}
	return true
}

func (g *gate) held() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Until(g.heldUntil)
}

// turn spaces the runs that are sent away at the pace at which the gate lets
// them through, so that a backlog does not come back all at once.
func (g *gate) turn() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	spacing := max(g.typical/time.Duration(cap(g.places)), time.Duration(float64(time.Second)/float64(g.pace.Limit())))
	earliest := max(time.Until(g.heldUntil), 50*time.Millisecond)
	away := max(earliest, min(time.Until(g.lastTurn)+spacing, earliest+time.Minute))
	g.lastTurn = time.Now().Add(away)
	return away
}

func (g *gate) leave(kept time.Duration) {
	<-g.places
	if kept > 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.typical += (kept - g.typical) / 8
	}
}

func (a *activation) enterGate() error {
	e := a.x.engine
	g := e.gates.get(a.limit, a.name)
	patience := runPatience
	if a.run.depth > 0 {
		patience = branchPatience
	}
	if !g.enter(e.draining, patience) {
		return a.x.suspend(a.x.turnAt(g))
	}
	a.leave = g.leave
	return nil
}

// turnAt returns when to come back to a gate. A run's branches come back
// together, so they take one turn between them.
func (x *execution) turnAt(g *gate) instant {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.turns == nil {
		x.turns = map[*gate]instant{}
	}
	if x.turns[g] == 0 {
		x.turns[g] = x.engine.now().add(g.turn())
	}
	return x.turns[g]
}

func (a *activation) leaveGate(kept time.Duration) {
	if a.leave != nil {
		a.leave(kept)
		a.leave = nil
	}
}
