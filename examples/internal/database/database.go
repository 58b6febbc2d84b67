// Package database opens the store that a program's --db flag names.
package database

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/mysql"
	"github.com/folio/folio/stores/postgres"
	"github.com/folio/folio/stores/sqlite"
)

// Usage describes a location, for a flag's help.
const Usage = "a SQLite file, or a postgres:// or mysql:// URL"

// Open opens the store at a location, and creates its file and tables if they
// are missing. The caller closes it.
func Open(ctx context.Context, location string, options ...bunstore.Option) (*bunstore.Store, error) {
	scheme, rest, isURL := strings.Cut(location, "://")
	if !isURL {
		// As a file's name, a server's DSN would quietly start an empty
		// database, which knows nothing of what was sent.
		if strings.Contains(location, "@tcp(") || strings.Contains(location, "dbname=") || strings.Contains(location, "password=") {
			return nil, errors.New("the database looks like a driver's DSN, but must be " + Usage)
		}
		return sqlite.Open(ctx, location, options...)
	}
	switch strings.ToLower(scheme) {
	case "postgres", "postgresql":
		return postgres.Open(ctx, "postgres://"+rest, options...)
	case "mysql", "mariadb":
		return mysql.Open(ctx, "mysql://"+rest, options...)
	}
	return nil, errors.New("the database must be " + Usage)
}

// OpenExisting is Open for programs that look at a store: a mistyped location
// is an error, and not a new store in which all seems well.
func OpenExisting(ctx context.Context, location string) (*bunstore.Store, error) {
	if !strings.Contains(location, "://") {
		if _, err := os.Stat(location); err != nil {
			// The location is left out, as it may be a DSN with a password.
			return nil, fmt.Errorf("cannot open the database file: %w", errors.Unwrap(err))
		}
	}
	return Open(ctx, location, bunstore.NoMigration())
}
