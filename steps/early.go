package steps

import (
	"context"
	"slices"
	"time"

	"github.com/folio/folio/saga"
)

// Queues deliver out of order, so a note or an annulment may come before its
// document. A rejection would be replayed for ever, so it waits instead, on the
// records that the document will write.

const (
	// untilWoken is the timeout of a wait that a change of a record will end.
	untilWoken = 30 * 24 * time.Hour
	// undoWait bounds the wait in an undo, which cannot be cancelled.
	undoWait = time.Hour
	// maxWatched is how many series a wait for a number watches. With more, it polls.
	maxWatched = 64
)

// awaitDocument suspends a step until a record that tx has read changes.
func awaitDocument(tx *saga.Tx, call *saga.Call, timeout time.Duration) error {
	if call.Cause != nil {
		if timeout = min(timeout, undoWait-call.Now.Sub(call.Began)); timeout < 0 {
			return because(ErrReference, "the ledger has no such document; one from before Folio needs Ledger.Import")
		}
	}
	return wait(tx, timeout, "entry_awaited",
		"it waits for a document that is not in the ledger: import one from before Folio with Ledger.Import, or cancel the run if the reference is wrong")
}

// awaitBearer waits for a document with the reference's number or clave, other
// than those that have been seen.
func awaitBearer(ctx context.Context, call *saga.Call, ref Reference, seen []*storedEntry) error {
	series, timeout := []string{""}, untilWoken
	anySeries := ref.Clave == "" && ref.Series == ""
	var count int
	if anySeries {
		counts, err := bookCount.Read(ctx, call.Engine(), bookCountKey)
		if err != nil {
			return err
		}
		count = counts[bookCountKey]
		if series, err = NewLedger(call.Engine()).seriesNames(ctx); err != nil {
			return err
		}
		if len(series) > maxWatched {
			series, timeout = nil, min(max(call.Now.Sub(call.Began)/2, time.Second), time.Hour)
		}
		series = append(series, "")
	} else if ref.Clave == "" {
		series = []string{ref.Series}
	}
	return call.Update(func(tx *saga.Tx) error {
		changed := false
		if anySeries { // the number may come in a series that does not exist yet
			now, _, err := bookCount.Get(tx, bookCountKey)
			if changed = now != count; err != nil {
				return err
			}
		}
		for _, name := range series {
			all, _, err := bearers.Get(tx, indexKey(ref.text(), name))
			if err != nil {
				return err
			}
			changed = changed || slices.ContainsFunc(all, func(b bearer) bool { return revisions(seen).get(b.Key) == nil })
		}
		if changed {
			return awaitDocument(tx, call, atOnce)
		}
		return awaitDocument(tx, call, timeout)
	})
}
