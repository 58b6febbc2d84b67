package saga

import (
	"context"
	"errors"
	"time"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/journal"
)

// One call of the store prunes up to this many runs, or keeps this many bytes.
const (
	pruneRuns  = 256
	pruneBytes = 16 << 20
)

// Prune deletes the journals of up to limit runs, of any tenant, that finished
// more than age ago, and returns how many. Their inputs and attempts are gone,
// except those of steps with Keep, such as every document that was sent. Keys,
// results, numbers and records stay, so a pruned key still replays and still
// detects a conflict. A child is left alone until its outermost parent has
// finished. Nothing is ever deleted otherwise.
func (e *Engine) Prune(ctx context.Context, age time.Duration, limit int) (pruned int, err error) {
	if age < 0 || limit < 1 {
		return 0, errors.New("saga: Prune needs an age of zero or more and a limit of one or more")
	}
	now, err := e.store.Now(ctx)
	for err == nil && pruned < limit {
		var journals []driver.Pruned
		if journals, err = e.prunable(ctx, now.Add(-age), min(limit-pruned, pruneRuns)); len(journals) == 0 {
			break
		}
		var n int
		n, err = e.store.Prune(ctx, journals)
		pruned += n
	}
	return pruned, err
}

// prunable returns what is to be left of the next journals.
func (e *Engine) prunable(ctx context.Context, before time.Time, limit int) (journals []driver.Pruned, _ error) {
	rows, err := e.store.Prunable(ctx, before, limit)
	for size := 0; err == nil && len(journals) < len(rows) && size < pruneBytes; {
		row := rows[len(journals)]
		entries, err := e.store.Journal(ctx, row.ID, 0)
		if err != nil {
			return nil, err
		}
		entries = journal.Prune(entries)
		for _, entry := range entries {
			size += len(entry)
		}
		journals = append(journals, driver.Pruned{ID: row.ID, Length: row.Length, Entries: entries})
	}
	return journals, err
}
