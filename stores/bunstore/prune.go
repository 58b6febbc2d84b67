package bunstore

import (
	"context"
	"time"

	"github.com/folio/folio/saga/driver"
)

// Prune implements driver.Store. It works in short transactions, so as not to
// hold up the engine.
func (s *Store) Prune(ctx context.Context, before time.Time, limit int) (pruned int, err error) {
	for pruned < limit {
		var ids []string
		err := s.transact(ctx, readAndWrite, func(ctx context.Context, tx *Store) (err error) {
			ids, err = query(ctx, tx, scanOne[string],
				"SELECT id FROM folio_runs r /*! FORCE INDEX (folio_runs_prunable) */ WHERE prunable < ?"+
					" AND COALESCE((SELECT k.state FROM folio_runs k WHERE k.id = r.keeper), '') NOT IN (?, ?, ?)"+
					" ORDER BY prunable LIMIT ?"+tx.dialect.syntax().lockFree,
				micros(before), string(driver.Running), string(driver.Waiting), string(driver.Parked), min(limit-pruned, maxList))
			if err != nil {
				return err
			}
			for _, statement := range []string{
				"DELETE FROM folio_journal WHERE run_id IN (%s)",
				"UPDATE folio_runs /*! FORCE INDEX (PRIMARY) */ SET prunable = NULL WHERE id IN (%s)",
			} {
				if _, err := among(ctx, tx, scanOne[any], statement, asBytes(ids)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil || len(ids) == 0 {
			return pruned, err
		}
		pruned += len(ids)
	}
	return pruned, nil
}
