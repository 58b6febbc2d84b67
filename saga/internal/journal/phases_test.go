package journal_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/journal"
)

// drawn returns the arrows of the drawing, which has a line for each.
func drawn(t *testing.T) (arrows []string) {
	page, err := os.ReadFile("../../../docs/architecture.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## The phases of a step")
	section, _, _ = strings.Cut(section, "\n## ")
	from := ""
	for _, m := range regexp.MustCompile(`(?m)^ (\w*) +[─┬├└]+► (\w+)`).FindAllStringSubmatch(section, -1) {
		from = cmp.Or(m[1], from)
		arrows = append(arrows, from+" to "+m[2])
	}
	return arrows
}

func TestPhasesFollowTheDrawing(t *testing.T) {
	taken := map[string]bool{}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		oneOf := func(all ...fact) fact { return all[random.IntN(len(all))] }
		r := newRun(t).reach(visit("submit"))
		oneOf(canLookUp, canLookUp, oneAttempt, facts())(r)
		phase := journal.Phase("new")
		r.changed = func() {
			if next := r.step.Phase; next != phase && next != journal.PhaseNew {
				taken[string(phase)+" to "+string(next)], phase = true, next
			}
		}
		for range 12 {
			oneOf(backoff, backoff, after(23*time.Hour), moved)(r)
			oneOf(r.possible()...)(r)
		}
	}
	assert.ElementsMatch(t, drawn(t), slices.Collect(maps.Keys(taken)))
}

// unwinds is a rejection in another branch.
func unwinds(r *run) {
	r.apply(&journal.Event{Type: journal.EventUnwind, Err: &journal.Failure{Kind: journal.KindRejected}})
}

// possible returns what the engine, the other side or an operator could do next.
func (r *run) possible() []fact {
	s, done := r.step, result(journal.Event{Undoable: true})
	event := func(kind journal.EventType) fact { return func(r *run) { r.record(&journal.Event{Type: kind}) } }
	switch {
	case s.Phase == journal.PhaseRunning:
		return []fact{done, noted, noAnswer, noAnswer, noAnswer, later, rejection, storedAnswer, badToken, duplicate}
	case s.Phase == journal.PhaseLookingUp:
		return []fact{done, noted, noAnswer, notFound, notFound, rejection, storedAnswer}
	case s.ToUndo():
		return []fact{event(journal.EventUndone)}
	case s.Phase == journal.PhaseRejected && s.Err.IsOwn(journal.CodeAbandoned):
		return []fact{event(journal.EventReopen)}
	case s.Phase == journal.PhaseRejected: // past a point of no return, it parks the run
		return []fact{facts(func(r *run) { r.release(driver.Parked, s.Err) }, retried)}
	case s.Finished():
		return []fact{facts()}
	}
	action := r.next().Action
	all := slices.Repeat([]fact{follows(action)}, 4)
	if action == journal.Attempt && !s.InDoubt() { // another run has the key, or Track refuses
		all = append(all, result(journal.Event{Borrowed: true}), rejection, badToken)
	}
	if all = append(all, retried, cancelled, unwinds); r.j.Settleable(s) {
		all = append(all, happened, notHappened)
	}
	return all
}
