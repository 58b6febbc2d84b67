package queue

import (
	"cmp"
	"sync"

	"github.com/folio/folio/saga/driver"
)

// Local knows the execution X of each run that this process executes, and the
// callers that wait for one to end. Its zero value is empty.
type Local[X comparable] struct {
	mu   sync.Mutex
	runs map[driver.Ref]*localRun[X]
}

type localRun[X comparable] struct {
	execution X
	waiters   int
	ended     chan struct{} // made for the first waiter
}

// with calls f on a run's entry, and drops that if f leaves it empty.
func (l *Local[X]) with(ref driver.Ref, f func(*localRun[X])) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runs == nil {
		l.runs = map[driver.Ref]*localRun[X]{}
	}
	r := cmp.Or(l.runs[ref], &localRun[X]{})
	var none X
	if f(r); r.execution == none && r.waiters == 0 {
		delete(l.runs, ref)
	} else {
		l.runs[ref] = r
	}
}

// Get returns a run's execution, which may be none.
func (l *Local[X]) Get(ref driver.Ref) X { return l.Update(ref, func(x X) X { return x }) }

// Update replaces a run's execution, which may be none, and returns the old one.
func (l *Local[X]) Update(ref driver.Ref, replace func(X) X) (old X) {
	l.with(ref, func(r *localRun[X]) { old, r.execution = r.execution, replace(r.execution) })
	return old
}

// End closes done and removes an execution, unless a newer one took its place.
func (l *Local[X]) End(ref driver.Ref, x X, done chan struct{}) {
	l.with(ref, func(r *localRun[X]) {
		if close(done); r.execution == x {
			if r.ended != nil {
				close(r.ended)
			}
			*r = localRun[X]{waiters: r.waiters}
		}
	})
}

// Watch returns a run's execution, if it has one, and a channel that is closed
// when that or a later one ends.
func (l *Local[X]) Watch(ref driver.Ref) (x X, ended <-chan struct{}, stop func()) {
	l.with(ref, func(r *localRun[X]) {
		if r.waiters++; r.ended == nil {
			r.ended = make(chan struct{})
		}
		x, ended = r.execution, r.ended
	})
	return x, ended, func() { l.with(ref, func(r *localRun[X]) { r.waiters-- }) }
}
