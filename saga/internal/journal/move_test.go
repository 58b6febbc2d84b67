package journal_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/folio/folio/saga/internal/journal"
)

// A rule says what follows from a history: the next move, with its code if it
// has one, and whether the step may have happened.
type rule struct {
	name    string
	history fact
	want    string
	doubt   bool
}

const mayHaveHappened, didNotHappen = true, false

func check(t *testing.T, rules []rule) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			r := newRun(t).reach(visit("submit"))
			rule.history(r)
			assert.Equal(t, rule.want, r.outlook())
			assert.Equal(t, rule.doubt, r.step.InDoubt())
			if r.step.Phase != journal.PhaseNew {
				assert.Equal(t, rule.want, r.resume().outlook(), "in another process")
				assert.Equal(t, rule.doubt, r.step.InDoubt(), "in another process")
			}
		})
	}
}

// outlook is a finished step's phase, or another's next move.
func (r *run) outlook() string {
	if r.step.Finished() {
		return string(r.step.Phase)
	}
	switch move := r.next(); {
	case move.Err != nil:
		return string(move.Action) + ": " + string(move.Err.Code)
	case move.Action == journal.Wait:
		return "wait " + move.Until.Time().Sub(r.now.Time()).String()
	default:
		return string(move.Action)
	}
}

func times(n int, f ...fact) fact { return facts(slices.Repeat(f, n)...) }

func TestUnknownIsNotFailed(t *testing.T) {
	check(t, []rule{
		{"a new step is attempted", facts(), "attempt", didNotHappen},
		{"a timeout backs off", facts(sent, noAnswer), "wait 1s", mayHaveHappened},
		{"and is then resent", timedOut, "attempt", mayHaveHappened},
		{"a crash is noted", sent, "note: crash", mayHaveHappened},
		{"and counts as a timeout", facts(sent, noted), "attempt", mayHaveHappened},
		{"a step's own code named crash steers nothing", facts(sent, fails(journal.Failure{Kind: journal.KindUnknown, Code: journal.CodeCrash})), "wait 1s", mayHaveHappened},
		{"a result ends the doubt", facts(timedOut, succeeded), "done", didNotHappen},

		{"a first rejection is final", facts(sent, rejection), "rejected", didNotHappen},
		{"as is one after attempts that did nothing", facts(throttled, sent, rejection), "rejected", didNotHappen},
		{"a rejection does not clear a doubt", facts(timedOut, sent, rejection), "park: outcome_unknown", mayHaveHappened},
		{"but a look-up may", facts(canLookUp, timedOut, sent, rejection), "look up", mayHaveHappened},
		{"the key's stored answer does", facts(timedOut, sent, storedAnswer), "rejected", didNotHappen},
		{"unless the key ran out meanwhile", facts(timedOut, sent, after(23*time.Hour), storedAnswer), "park: outcome_unknown", mayHaveHappened},
		{"or it is another destination's", facts(canLookUp, timedOut, moved, after(time.Minute), asked, notFound, sent, storedAnswer), "look up", mayHaveHappened},
		{"being told to come later does not", facts(timedOut, throttled), "attempt", mayHaveHappened},
		{"nor do bad credentials", facts(timedOut, sent, badToken), "park: bad_token", mayHaveHappened},
		{"nor does a refused look-up", facts(canLookUp, timedOut, moved, asked, rejection), "park: ", mayHaveHappened},

		{"retries that end in doubt park", times(5, timedOut), "park: outcome_unknown", mayHaveHappened},
		{"though only one attempt was unknown", facts(timedOut, times(4, throttled)), "park: outcome_unknown", mayHaveHappened},
		{"retries that end without it park too", times(5, throttled), "park: retries_exhausted", didNotHappen},
		{"a retry counts attempts afresh", facts(times(5, timedOut), parked, retried), "attempt", mayHaveHappened},

		{"a cancel gives up what was never written", cancelled, "give up", didNotHappen},
		{"and what did not happen", facts(throttled, cancelled), "give up: abandoned", didNotHappen},
		{"but not what may have", facts(timedOut, cancelled), "park: outcome_unknown", mayHaveHappened},
		{"which is looked up", facts(canLookUp, timedOut, cancelled), "look up", mayHaveHappened},
		{"or settled", facts(timedOut, cancelled, parked, after(time.Minute), notHappened, noted), "give up: abandoned", didNotHappen},
		{"an operator's result is adopted", facts(oneAttempt, timedOut, parked, happened), "adopt", mayHaveHappened},
	})
}

func TestNoBlindResend(t *testing.T) {
	const lastMoment = 23*time.Hour - time.Microsecond
	expired := facts(sent, noAnswer, after(23*time.Hour))
	check(t, []rule{
		{"a key guards a resend until an hour before its end", facts(sent, noAnswer, after(lastMoment)), "attempt", mayHaveHappened},
		{"and no longer", expired, "park: key_expired", mayHaveHappened},
		{"a resend does not make the key younger", facts(timedOut, after(22*time.Hour), timedOut, after(time.Hour)), "park: key_expired", mayHaveHappened},
		{"its age counts from a request that did nothing, too", facts(throttled, after(22*time.Hour), timedOut, after(time.Hour)), "park: key_expired", mayHaveHappened},
		{"a retry does not override it", facts(expired, parked, retried), "park: key_expired", mayHaveHappened},
		{"without doubt its age does not matter", facts(throttled, after(48*time.Hour)), "attempt", didNotHappen},

		{"a changed destination rules out a resend", facts(timedOut, moved), "park: destination_changed", mayHaveHappened},
		{"whoever retries", facts(timedOut, moved, parked, retried), "park: destination_changed", mayHaveHappened},
		{"until it is restored", facts(timedOut, moved, parked, movedBack, retried), "attempt", mayHaveHappened},
		{"without doubt it may change", facts(throttled, moved), "attempt", didNotHappen},

		{"a lone attempt is never repeated", facts(oneAttempt, timedOut, parked, retried), "park: outcome_unknown", mayHaveHappened},
		{"a duplicate is not resent", facts(sent, duplicate), "park: exists", mayHaveHappened},
		{"a local step always may be", facts(func(r *run) { r.policy.Local = true }, expired, moved), "attempt", mayHaveHappened},

		{"an old key is looked up", facts(canLookUp, expired), "look up", mayHaveHappened},
		{"as is a changed destination", facts(canLookUp, timedOut, moved), "look up", mayHaveHappened},
		{"and a duplicate", facts(canLookUp, sent, duplicate), "look up", mayHaveHappened},
		{"a failed look-up permits nothing", facts(canLookUp, expired, asked, noAnswer, backoff), "look up", mayHaveHappened},
		{"however often it fails", facts(canLookUp, expired, times(5, asked, noAnswer, backoff)), "park: key_expired", mayHaveHappened},
		{"not found permits a resend", facts(canLookUp, expired, asked, notFound), "attempt", mayHaveHappened},
		{"only one", facts(canLookUp, expired, asked, notFound, timedOut), "look up", mayHaveHappened},
		{"and none in a cancelled run", facts(canLookUp, expired, cancelled, asked, notFound), "park: outcome_unknown", mayHaveHappened},
		{"not found is worth nothing before the attempt's deadline", facts(canLookUp, timedOut, moved, asked, notFound), "wait 40s", mayHaveHappened},
		{"so it is asked again", facts(canLookUp, timedOut, moved, asked, notFound, after(time.Minute)), "look up", mayHaveHappened},
		{"even if the answer came after it", facts(canLookUp, timedOut, moved, asked, after(time.Minute), notFound), "look up", mayHaveHappened},

		{"it did not happen waits out the deadline", facts(oneAttempt, timedOut, parked, notHappened), "wait 40s", mayHaveHappened},
		{"is then noted", facts(expired, parked, notHappened), "note: did_not_happen", mayHaveHappened},
		{"and permits a new attempt", facts(expired, parked, notHappened, noted), "attempt", didNotHappen},
		{"whose key starts afresh", facts(expired, parked, notHappened, noted, timedOut), "attempt", mayHaveHappened},
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	retry := journal.Retry{Initial: time.Second, Max: 10 * time.Second}
	for failures, want := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 5: 10 * time.Second, 1000: 10 * time.Second} {
		assert.Equal(t, want, retry.Delay(failures, 0))
		assert.InEpsilon(t, want, retry.Delay(failures, 1), 0.201)
		assert.LessOrEqual(t, retry.Delay(failures, 1), retry.Max)
	}
}
