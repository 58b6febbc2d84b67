package queue

import (
	"sync"
	"time"
)

// maxPaused bounds the goroutines that one run's waiting branches keep.
const maxPaused = 10_000

// afterLast is how long time still ends a branch's pause once a fan-out has
// started its last item. Branches that retry in turn would otherwise keep the
// stretch going, and the run would hear of no signal and report no park.
const afterLast = 10 * time.Second

// Branches schedules the fan-outs of one stretch. A branch that has to wait
// keeps its goroutine while its siblings are at work, as one of them may end the
// wait, and going back to the store would cost a replay of them all.
type Branches struct {
	mu      sync.Mutex
	paused  map[int]*pause // by the step that each waits at
	stirred map[int]bool   // steps whose wait ended before they had paused
}

// Group is one fan-out. Branches.mu guards it.
type Group struct {
	b       *Branches
	changed chan struct{}
	active  int
	paused  int
	ready   []*pause  // whose wait is over, for better or worse
	unsaved bool      // a branch has stopped since the last flush
	started time.Time // when its last item was
	closed  bool      // nothing here can end a wait any more
}

type pause struct {
	group *Group
	over  bool
	woken chan struct{}
}

// Each calls f for the items up to n, with no more than parallel at work at
// once. flush commits what they have deferred, which may end a wait.
func (b *Branches) Each(n, parallel int, flush func(), f func(item int, g *Group)) {
	g := &Group{b: b, changed: make(chan struct{}, 1)}
	b.mu.Lock()
	defer b.mu.Unlock()
	unlocked := func(f func()) {
		b.mu.Unlock()
		defer b.mu.Lock()
		f()
	}
	// New items and resumed ones take turns, so that retries hold up no later item.
	resumed := false
	for next := 0; next < n || g.active+g.paused+len(g.ready) > 0; {
		switch room := g.active < parallel; {
		case room && len(g.ready) > 0 && (!resumed || next == n):
			close(g.ready[0].woken)
			g.ready, g.active, resumed = g.ready[1:], g.active+1, true
		case room && next < n:
			go g.work(next, f)
			if next, g.active, resumed = next+1, g.active+1, false; next == n {
				g.started = time.Now()
			}
		case room && g.paused > 0 && g.unsaved:
			g.unsaved = false
			unlocked(flush)
		case g.active > 0:
			unlocked(func() { <-g.changed })
		default:
			g.closed = true
			for step, p := range b.paused {
				if p.group == g {
					b.release(step, false)
				}
			}
		}
	}
}

func (g *Group) work(item int, f func(int, *Group)) {
	defer func() {
		g.b.mu.Lock()
		defer g.b.mu.Unlock()
		g.stop()
	}()
	f(item, g)
}

func (g *Group) stop() {
	g.active, g.unsaved = g.active-1, true
	g.signal()
}

func (g *Group) signal() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// Pause makes room for another branch while a step waits for d, or for Stir. It
// reports whether the wait is over; if not, the run must wait in the store. A
// nil group, outside a fan-out, never pauses.
func (g *Group) Pause(step int, d time.Duration) (over bool) {
	if g == nil {
		return false
	}
	b, p := g.b, &pause{group: g, woken: make(chan struct{})}
	b.mu.Lock()
	if over = b.stirred[step]; over || g.closed || b.paused[step] != nil || len(b.paused) >= maxPaused {
		delete(b.stirred, step)
		b.mu.Unlock()
		return over
	}
	if b.paused == nil {
		b.paused = map[int]*pause{}
	}
	b.paused[step], g.paused = p, g.paused+1
	g.stop()
	b.mu.Unlock()

	defer time.AfterFunc(d, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.paused[step] == p && (g.started.IsZero() || time.Since(g.started) < afterLast) {
			b.release(step, true)
		}
	}).Stop()
	<-p.woken
	return p.over
}

// Stir says that a step's wait is over.
func (b *Branches) Stir(step int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.paused[step] != nil {
		b.release(step, true)
	} else if b.stirred == nil {
		b.stirred = map[int]bool{step: true}
	} else {
		b.stirred[step] = true
	}
}

func (b *Branches) release(step int, over bool) {
	p := b.paused[step]
	delete(b.paused, step)
	p.over, p.group.paused, p.group.ready = over, p.group.paused-1, append(p.group.ready, p)
	p.group.signal()
}
