package records

import (
	"context"
	"time"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/commit"
	"github.com/folio/folio/saga/internal/journal"
)

// One call of the store prunes up to this many runs, or keeps this many bytes.
const (
	pruneRuns  = 256
	pruneBytes = 16 << 20
)

// Prune is Engine.Prune.
func Prune(ctx context.Context, store *commit.Store, age time.Duration, limit int) (pruned int, _ error) {
	now, err := store.Now(ctx)
	for err == nil && pruned < limit {
		var journals []driver.Pruned
		if journals, err = prunable(ctx, store, now.Add(-age), min(limit-pruned, pruneRuns)); len(journals) == 0 {
			break
		}
		var n int
		n, err = store.Prune(ctx, journals)
		pruned += n
	}
	return pruned, err
}

// prunable returns what is to be left of the next journals.
func prunable(ctx context.Context, store *commit.Store, before time.Time, limit int) (journals []driver.Pruned, _ error) {
	rows, err := store.Prunable(ctx, before, limit)
	for size := 0; err == nil && len(journals) < len(rows) && size < pruneBytes; {
		row := rows[len(journals)]
		entries, err := store.Journal(ctx, row.ID, 0)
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
