package bunstore

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/internal/rules"
)

// maxUnion bounds the sagas in one query, under SQLite's limit of 500 terms.
const maxUnion = 100

// Claim implements driver.Store. While nothing is due it only reads.
func (s *Store) Claim(ctx context.Context, claim driver.Claim) (claimed driver.Claimed, err error) {
	x := s.dialect.syntax()
	if claim.ID != (driver.RunID{}) {
		err := s.lease(ctx, &claimed, []any{claim.ID[:]}, claim.Lease, x.lock)
		return claimed, err
	}
	if claimed.Now, err = s.Now(ctx); err != nil {
		return claimed, err
	}
	// Runs that another claim holds are passed over for those behind them.
	tried := map[driver.RunID]bool{}
	for {
		wanted := max(0, claim.Limit-len(claimed.Runs))
		var due []driver.StoredRun
		due, claimed.Next, err = s.peek(ctx, claim.Sagas, claimed.Now, wanted+len(tried)-len(claimed.Runs))
		var ids []any
		for _, run := range due {
			if !tried[run.ID] && len(ids) < wanted {
				tried[run.ID], ids = true, append(ids, run.ID[:])
			}
		}
		if err == nil && len(ids) > 0 {
			err = s.lease(ctx, &claimed, ids, claim.Lease, x.lockFree)
		}
		if err != nil && len(claimed.Runs) == 0 {
			return driver.Claimed{}, err
		}
		// Runs that are leased already must reach the caller, error or not.
		if err != nil || len(ids) == 0 {
			return claimed, nil
		}
	}
}

// peek returns the ID and Due of the runs that have been due for longest, and
// the next time at which one will be. Each saga is its own walk of the index,
// so a backlog of other sagas costs nothing.
func (s *Store) peek(ctx context.Context, sagas []string, now time.Time, limit int) (due []driver.StoredRun, next time.Time, err error) {
	const (
		walk = "SELECT * FROM (SELECT id, due FROM folio_runs /*! FORCE INDEX (folio_runs_due) */ WHERE saga = ? AND "
		both = walk + "due <= ? ORDER BY due LIMIT ?) d UNION ALL " + walk + "due > ? ORDER BY due LIMIT 1) n"
	)
	scan := func(rows *sql.Rows) (r driver.StoredRun, err error) {
		err = rows.Scan((*runID)(&r.ID), (*instant)(&r.Due))
		return r, err
	}
	for names := range slices.Chunk(rules.Distinct(sagas), maxUnion) {
		var args []any
		for _, name := range names {
			args = append(args, name, micros(now), limit, name, micros(now))
		}
		some, err := query(ctx, s, scan, union(both, len(names)), args...)
		if err != nil {
			return nil, next, err
		}
		due = append(due, some...)
	}
	slices.SortStableFunc(due, byDue)
	if i := slices.IndexFunc(due, func(r driver.StoredRun) bool { return r.Due.After(now) }); i >= 0 {
		return due[:i], due[i].Due, nil
	}
	return due, next, nil
}

// lease adds to claimed those of the runs that are still due.
func (s *Store) lease(ctx context.Context, claimed *driver.Claimed, ids []any, lease time.Duration, lock string) error {
	var runs []rules.Run
	var now time.Time
	err := s.transact(ctx, readAndWrite, func(ctx context.Context, tx *Store) (err error) {
		if runs, err = among(ctx, tx, scanRun, selectRuns+" /*! FORCE INDEX (PRIMARY) */ WHERE id IN (%s)"+lock, ids); err != nil {
			return err
		}
		if now, err = tx.Now(ctx); err != nil {
			return err
		}
		runs = slices.DeleteFunc(runs, func(r rules.Run) bool { return !r.IsDue(now) })
		slices.SortStableFunc(runs, func(a, b rules.Run) int { return byDue(a.StoredRun, b.StoredRun) })
		p := newPlan()
		for i := range runs {
			p.foundRun(runs[i])
			runs[i].Claim(now, lease)
			p.state.Runs[runs[i].ID] = &runs[i]
		}
		return p.write(ctx, tx)
	})
	if err == nil {
		claimed.Runs, claimed.Now = append(claimed.Runs, stored(runs)...), now
	}
	return err
}

func byDue(a, b driver.StoredRun) int { return a.Due.Compare(b.Due) }

// union repeats a SELECT n times in one statement.
func union(term string, n int) string {
	return strings.Join(slices.Repeat([]string{term}, n), " UNION ALL ")
}
