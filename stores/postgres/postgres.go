// Package postgres keeps sagas in PostgreSQL, through pgx.
package postgres

import (
	"context"
	"fmt"

	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/internal/connect"
	"github.com/folio/folio/stores/internal/pgdial"
)

// Open connects to a URL such as postgres://user:password@host:5432/name. It
// heeds libpq's parameters and PG* variables, and puts the tables in the first
// schema of the search_path. It works through PgBouncer in transaction mode.
// Of several hosts, it uses the one that accepts writes.
// No error holds the password.
func Open(ctx context.Context, url string, options ...bunstore.Option) (*bunstore.Store, error) {
	store, err := connect.Server(ctx, url, pgdial.Open, pgdial.Open, pgdialect.New(), options)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return store, nil
}
