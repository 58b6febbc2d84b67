// Package journal holds a run's events, the state that they fold to, and every
// decision about a step. It does no I/O and has no lock, clock or span: callers
// pass the time in, and keep two goroutines from changing one thing.
package journal

import (
	"cmp"
	"maps"
	"slices"

	"github.com/folio/folio/saga/driver"
)

// Journal is what a run's events add up to. A live run and a resumed one build
// it with the same Apply, so they cannot disagree.
type Journal struct {
	// Key is the run's. Set it before anything else.
	Key string

	Start    Event    // its Type is empty once the journal has been pruned
	Released Event    // the last release
	Stop     *Failure // why the run goes forward no more
	Deadline Instant
	Done     []*Step // in the order of their results
	Cancels  int     // requests to cancel that it has seen
	// Reason is why the next stretch begins: wake, recovery or operator.
	Reason string

	steps   map[int]*Step
	named   map[StepName]*Step
	lastID  int
	final   *Step // the first point of no return
	undoing bool
	closes  bool
	delays  int // stretches that the function has ended with Later, since the last result

	epoch    int64 // of the last commit
	progress int64 // the last epoch in which the run did more than crash

	actions []*Event // of operators
	taken   int      // how many of those a process has taken up

	unreached map[string]int // recorded steps of each branch that this stretch has not replayed
	ahead     int            // how many of those are outside the undos
}

// The reasons for which a stretch of execution begins.
const (
	ReasonStart    = "start"
	ReasonWake     = "wake"
	ReasonRecovery = "recovery"
	ReasonOperator = "operator"
)

// Step returns the step with an ID, or nil.
func (j *Journal) Step(id int) *Step { return j.steps[id] }

// Named returns the step with a name, or nil.
func (j *Journal) Named(name StepName) *Step { return j.named[name] }

// Steps returns every step, in the order in which they were first reached.
func (j *Journal) Steps() []*Step {
	return slices.SortedFunc(maps.Values(j.steps), func(a, b *Step) int { return a.ID - b.ID })
}

func (j *Journal) add(s *Step) {
	if j.steps == nil {
		j.steps, j.named = map[int]*Step{}, map[StepName]*Step{}
	}
	j.steps[s.ID], j.named[s.StepName], j.lastID = s, s, max(j.lastID, s.ID)
}

// first returns the earliest step that matches.
func (j *Journal) first(match func(*Step) bool) (found *Step) {
	for _, s := range j.steps {
		if (found == nil || s.ID < found.ID) && match(s) {
			found = s
		}
	}
	return found
}

// Apply adds one event to the journal's state.
func (j *Journal) Apply(ev *Event) {
	s := j.steps[ev.Step]
	if j.Reason != ReasonOperator || ev.Type == EventResume {
		j.Reason = ReasonRecovery // unless a release follows
	}
	switch ev.Type {
	case EventCommit:
		j.epoch = ev.Epoch
	case EventStart:
		j.Start, j.Deadline = *ev, ev.Deadline
	case EventResume:
		j.taken = len(j.actions)
	case EventRelease:
		j.Released, j.taken, j.Reason = *ev, len(j.actions), ReasonWake
		if ev.State == driver.Waiting && ev.Err != nil {
			j.delays++
		}
		if ev.Err == nil || ev.Err.Code != CodeCrashLoop {
			j.progress = j.epoch
		}
	case EventUnwind:
		j.Stop = cmp.Or(j.Stop, ev.Err)
	case EventRetry:
		j.actions = append(j.actions, ev)
	case EventCancel:
		j.actions, j.Cancels, j.closes = append(j.actions, ev), max(j.Cancels, ev.Request), j.closes || ev.Closes
		if !j.Stop.is(KindCancelled) {
			j.Stop = &Failure{Kind: KindCancelled, Message: "cancelled by " + ev.By + ": " + ev.Why}
		}
	case EventSettle:
		j.actions = append(j.actions, ev)
	case EventError:
		if !ev.Err.IsOwn(CodeCrash) {
			j.progress = j.epoch
		}
	case EventResult:
		j.Done, j.progress, j.delays = append(j.Done, s), j.epoch, 0
		if ev.Final && j.final == nil {
			j.final = s
		}
	case EventUndone:
		j.undoing = true
	}
	if s != nil {
		s.apply(ev)
	}
}

// Revive gives unfinished steps a fresh start, before an operator's action is
// applied. It touches every step, so it is not for a run whose function is executing.
func (j *Journal) Revive(action *Event) {
	j.progress, j.Reason, j.delays = j.epoch, ReasonOperator, 0
	goesOn := action.Type != EventCancel
	if goesOn {
		j.Deadline = 0
	}
	// A rejection that could not be undone is open to another attempt.
	reopen := goesOn && j.Stop.is(KindRejected) && j.final != nil && !j.undoing
	for _, s := range j.steps {
		if goesOn && s.Phase == PhaseRejected && (j.blames(s) || reopen && s.Err.IsOwn(CodeAbandoned)) {
			s.Phase = PhaseWaiting
		}
		if !s.Finished() && (action.Type != EventSettle || action.Step == s.ID || s.Err.is(KindRejected)) {
			s.revive()
		}
	}
	if reopen {
		j.Stop = nil
	}
}

// blames reports that the run is parked because of a step.
func (j *Journal) blames(s *Step) bool {
	return j.Released.State == driver.Parked && j.Released.Step == s.ID
}

// Crashes returns how many owners before the one at epoch died with no progress.
func (j *Journal) Crashes(epoch int64) int64 {
	if j.Reason == ReasonOperator {
		return 0
	}
	return epoch - 1 - j.progress
}
