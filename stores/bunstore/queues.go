package bunstore

import (
	"context"
	"database/sql"

	"github.com/folio/folio/saga/driver"
)

// Queues implements driver.Store.
func (s *Store) Queues(ctx context.Context) ([]driver.QueueCount, error) {
	return query(ctx, s, func(rows *sql.Rows) (c driver.QueueCount, err error) {
		err = rows.Scan(&c.Name, &c.Runs, (*instant)(&c.Oldest))
		return c, err
	}, "SELECT queue, COUNT(*), MIN(changed_at) FROM folio_runs WHERE queue > '' GROUP BY queue ORDER BY queue")
}
