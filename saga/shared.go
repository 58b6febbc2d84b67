package saga

import (
	"bytes"
	"time"

	"github.com/folio/folio/saga/internal/commit"
	"github.com/folio/folio/saga/internal/journal"
	"github.com/folio/folio/saga/internal/records"
)

// share publishes the state of a step that runs share.
func (x *execution) share(tx *commit.Tx, s *journal.Step, state journal.Shared) error {
	state.Run, state.Owner = x.row.ID, x.row.Ref
	if ancestors := x.journal.Start.Ancestors; len(ancestors) > 0 {
		state.Owner = ancestors[0]
	}
	return records.Share(tx, s, state)
}

// borrow gives a step the outcome of the run that has its key.
func (t *task) borrow(seen *journal.Shared) error {
	x, s := t.x, t.step
	// The owner is read first: once it has finished, its record cannot change.
	owner, err := x.find(seen.Owner)
	if err != nil {
		return err
	}
	var now journal.Shared
	var watched map[string][]byte
	err = x.commit(func(tx *commit.Tx) (err error) {
		now, err = records.Shared(tx, s)
		watched = tx.Seen
		return err
	})
	sameInput := t.AnyInput || bytes.Equal(now.Fingerprint, s.Fingerprint) || t.value != nil && t.value.Matches(now.Fingerprint)
	switch cause := now.Obstacle(s.Key, sameInput, owner.State.Finished()); {
	case x.writer.Halted() != nil:
		return x.writer.Halted()
	case err != nil:
		t.record(journal.Parkf(journal.CodeBadValue, "%v", err), false)
	case now.State == journal.SharedFree || now.Run != seen.Run: // try again
	case cause == nil:
		final := now.Final && t.run.branch.Undoing == nil
		t.note(nil, &journal.Event{Type: journal.EventResult, At: x.engine.now(), Step: s.ID, Span: now.Span, Borrowed: true, Final: final, Payload: now.Result})
	default:
		if cause.Kind == KindPending {
			cause.After, cause.Watched = time.Hour, watched
		}
		t.record(cause, false)
	}
	return nil
}
