package bunstore

import (
	"context"
	"database/sql"
	"math"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/internal/rules"
)

// Queues implements driver.Store.
func (s *Store) Queues(ctx context.Context) ([]driver.QueueCount, error) {
	runs, where := runsBy("folio_runs_queue"), "queue > ''"
	var args []any
	if !s.dialect.syntax().partialIndexes {
		// The index holds every run, so the queued ones are a range in each saga.
		sagas, err := query(ctx, s, scanOne[string], "SELECT saga FROM "+runs+" GROUP BY saga")
		if err != nil || len(sagas) == 0 {
			return nil, err
		}
		where, args = where+" AND saga IN ("+marks(len(sagas))+")", asText(sagas)
	}
	scan := func(rows *sql.Rows) (c driver.QueueCount, err error) {
		err = rows.Scan(&c.Name, &c.Runs, (*instant)(&c.Oldest))
		return c, err
	}
	return query(ctx, s, scan, "SELECT queue, COUNT(*), MIN(changed_at) FROM "+runs+" WHERE "+where+" GROUP BY queue ORDER BY queue", args...)
}

// queueNames returns the queues in which runs of the sagas wait.
func (s *Store) queueNames(ctx context.Context, sagas []string) (names []string, err error) {
	for _, saga := range sagas {
		d := distinct{index: "folio_runs_queue", prefix: []string{"saga"}, values: []any{saga}, column: "queue"}
		some, err := d.read(ctx, s, ">", "", math.MaxInt32)
		if err != nil {
			return nil, err
		}
		names = append(names, some...)
	}
	return rules.Distinct(names), nil
}
