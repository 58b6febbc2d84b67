// Package testdb gives a test an empty database of its own, of each kind that
// Folio has a store for.
//
// The variables FOLIO_TEST_POSTGRES and FOLIO_TEST_MYSQL hold the URLs of
// servers on which tests may create a schema or a database. Without one, a test
// of that kind is skipped, or fails if CI is "true".
package testdb

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/internal/mysqldial"
	"github.com/folio/folio/stores/internal/pgdial"
	"github.com/folio/folio/stores/memory"
)

// Kind names a store.
type Kind string

// The kinds of store.
const (
	Memory   Kind = "memory"
	SQLite   Kind = "sqlite"
	Postgres Kind = "postgres"
	MySQL    Kind = "mysql"
)

// DB is an empty store that is removed when the test ends.
type DB struct {
	Kind Kind
	// Store is a *bunstore.Store, except for Memory.
	Store saga.Store
	// URL opens the same database again, in any process. It is a file's path
	// for SQLite, and empty for Memory.
	URL string
}

// Each runs test as a subtest for each of the kinds, or for all four if none is
// named.
func Each(t *testing.T, test func(t *testing.T, db DB), kinds ...Kind) {
	t.Helper()
	if len(kinds) == 0 {
		kinds = []Kind{Memory, SQLite, Postgres, MySQL}
	}
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) { test(t, New(t, kind)) })
	}
}

// New returns an empty store of one kind.
func New(t testing.TB, kind Kind) DB {
	t.Helper()
	if kind == Memory {
		return DB{Kind: kind, Store: memory.New()}
	}
	location := URL(t, kind)
	store, err := Open(t.Context(), location)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return DB{Kind: kind, Store: store, URL: location}
}

// Open opens the store at a URL from this package. The caller closes it.
func Open(ctx context.Context, location string, options ...bunstore.Option) (*bunstore.Store, error) {
	return stores.Open(ctx, location, options...)
}

// URL returns the URL of a database that has no tables yet. Memory has none.
func URL(t testing.TB, kind Kind) string {
	t.Helper()
	if kind == SQLite {
		return filepath.Join(t.TempDir(), "folio.db")
	}
	require.Contains(t, []Kind{Postgres, MySQL}, kind)
	variable := "FOLIO_TEST_" + strings.ToUpper(string(kind))
	server := os.Getenv(variable)
	if server == "" {
		require.NotEqual(t, "true", os.Getenv("CI"), "%s is not set", variable)
		t.Skipf("%s is not set", variable)
	}
	u, err := url.Parse(server)
	require.True(t, err == nil, "%s is not a URL", variable)

	name := "folio_test_" + strings.ToLower(rand.Text()[:12])
	dial, drop := mysqldial.Open, "DROP DATABASE "+name
	if kind == Postgres {
		dial, drop = pgdial.Open, "DROP SCHEMA "+name+" CASCADE"
		query := u.Query()
		query.Set("search_path", name)
		u.RawQuery = query.Encode()
	} else {
		u.Path = "/" + name
	}
	exec := func(statement string) {
		db, err := dial(server)
		require.NoError(t, err)
		defer db.Close()
		_, err = db.Exec(statement)
		require.NoError(t, err)
	}
	exec("CREATE SCHEMA " + name)
	t.Cleanup(func() { exec(drop) })
	return u.String()
}
