// Package queue decides when work may go on: how many runs execute, how many
// attempts start, and when to look for runs that are due.
package queue

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limit is saga.Limit, which documents it.
type Limit struct {
	Name        string
	Concurrency int
	Rate        float64
}

// Gates holds the state of each limit.
type Gates struct {
	Slots int
	all   sync.Map // gateName to *Gate
}

type gateName struct{ limit, step string }

// Gate lets the attempts under one limit through.
type Gate struct {
	places chan struct{}
	queue  chan struct{} // one element for each attempt that waits in its slot
	pace   *rate.Limiter

	mu        sync.Mutex
	heldUntil time.Time
	typical   time.Duration // how long a place is kept
	lastTurn  time.Time     // the latest time for which a run was sent away
}

// Get returns the gate of a step.
func (g *Gates) Get(limit Limit, step string) *Gate {
	name := gateName{limit: limit.Name}
	if limit.Name == "" {
		name.step = step
	}
	found, ok := g.all.Load(name)
	if !ok {
		found, _ = g.all.LoadOrStore(name, &Gate{
			places: make(chan struct{}, cmp.Or(limit.Concurrency, max(1, g.Slots/2))),
			queue:  make(chan struct{}, max(1, g.Slots/8)),
			pace:   rate.NewLimiter(cmp.Or(rate.Limit(limit.Rate), rate.Inf), 1),
		})
	}
	return found.(*Gate)
}

// Hold keeps back every attempt under a named limit.
func (g *Gates) Hold(limit Limit, d time.Duration) {
	if limit.Name == "" {
		return
	}
	gate := g.Get(limit, "")
	gate.mu.Lock()
	defer gate.mu.Unlock()
	if until := time.Now().Add(d); until.After(gate.heldUntil) {
		gate.heldUntil = until
	}
}

// Enter takes a place, if it gets one in time.
func (g *Gate) Enter(ctx context.Context, patience time.Duration) bool {
	if g.held() > 0 || !g.wait(ctx, patience) {
		return false
	}
	if g.held() > 0 {
		<-g.places
		return false
	}
	return true
}

func (g *Gate) wait(ctx context.Context, patience time.Duration) bool {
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

func (g *Gate) held() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Until(g.heldUntil)
}

// Turn spaces the runs that are sent away at the pace at which the gate lets
// them through, so that a backlog does not come back all at once.
func (g *Gate) Turn() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	spacing := max(g.typical/time.Duration(cap(g.places)), time.Duration(float64(time.Second)/float64(g.pace.Limit())))
	earliest := max(time.Until(g.heldUntil), 50*time.Millisecond)
	away := max(earliest, min(time.Until(g.lastTurn)+spacing, earliest+time.Minute))
	g.lastTurn = time.Now().Add(away)
	return away
}

// Leave gives back a place that was kept for so long.
func (g *Gate) Leave(kept time.Duration) {
	<-g.places
	if kept > 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.typical += (kept - g.typical) / 8
	}
}
