// Package stores opens the store that a URL or a path names, for a program that
// leaves the choice of database to its configuration.
//
// It links the drivers of all three databases. A program that needs only one
// imports package sqlite, postgres or mysql instead.
package stores

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/mysql"
	"github.com/folio/folio/stores/postgres"
	"github.com/folio/folio/stores/sqlite"
)

// Usage describes a location, for a flag's help.
const Usage = "a SQLite file, or a postgres:// or mysql:// URL"

// dsn matches the drivers' own notations, and a URL that lacks a slash or its
// scheme. As a file's name, one would start an empty database, which knows
// nothing of what was sent.
var dsn = regexp.MustCompile(`(?i)@(tcp|unix)\(|@/|(^|\s)(dbname|host|password|user)\s*=|^\s*(postgres|postgresql|mysql|mariadb):|^[^/\\]{2,}:[^/\\]*@`)

type opener func(context.Context, string, ...bunstore.Option) (*bunstore.Store, error)

// Open opens the store at a location: a postgres:// or mysql:// URL, or the path
// of a SQLite file. It creates the file and the tables if they are missing, and
// upgrades those of an earlier release. No error holds a password.
func Open(ctx context.Context, location string, options ...bunstore.Option) (*bunstore.Store, error) {
	return open(ctx, location, sqlite.Open, options)
}

// OpenExisting is Open for a program that looks at another's store. A mistyped
// location is an error, and not a new store in which all seems well. So is the
// schema of an earlier release, [bunstore.ErrOldSchema], as upgrading it would
// stop that release's processes.
func OpenExisting(ctx context.Context, location string, options ...bunstore.Option) (*bunstore.Store, error) {
	return open(ctx, location, openExistingFile, append(slices.Clip(options), bunstore.NoMigration()))
}

func open(ctx context.Context, location string, openFile opener, options []bunstore.Option) (*bunstore.Store, error) {
	scheme, rest, isURL := strings.Cut(location, "://")
	switch scheme = strings.ToLower(scheme); {
	case !isURL && dsn.MatchString(location):
		return nil, errors.New("the database looks like a driver's DSN or a mistyped URL, but must be " + Usage)
	case !isURL:
		return openFile(ctx, location, options...)
	case scheme == "postgres", scheme == "postgresql":
		return postgres.Open(ctx, "postgres://"+rest, options...)
	case scheme == "mysql", scheme == "mariadb":
		return mysql.Open(ctx, "mysql://"+rest, options...)
	}
	return nil, errors.New("the database must be " + Usage)
}

func openExistingFile(ctx context.Context, path string, options ...bunstore.Option) (*bunstore.Store, error) {
	if _, err := os.Stat(path); err != nil {
		// The path is left out, as it may yet be a DSN with a password.
		return nil, fmt.Errorf("cannot open the database file: %w", errors.Unwrap(err))
	}
	return sqlite.Open(ctx, path, options...)
}
