// Package bunstore keeps sagas in PostgreSQL, MySQL, MariaDB or SQLite, in
// prefixed tables that can share the application's database.
//
// [New] takes the application's own *bun.DB, with any usual driver and pool
// size. Packages sqlite, postgres and mysql open one with a driver and safe
// settings instead.
//
// The store's statements bypass Bun's query hooks, because they carry documents
// that must not reach a log or a trace.
package bunstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/uptrace/bun"

	"github.com/folio/folio/saga/driver"
)

// Store is a driver.Store in a SQL database. Any number of processes may share
// its tables.
type Store struct {
	*database

	// tx is set in the copy of a Store that works inside one transaction.
	tx *sql.Tx
	// guest is set as well if that transaction is the application's.
	guest *guest
	// lockWait is set in the copy that commits a batch, and bounds each wait for
	// a lock.
	lockWait time.Duration
}

// database is what all copies of a Store share.
type database struct {
	settings
	db       *bun.DB
	dialect  dialect
	counters counterMemo
	// lastBlocked is when a commit last waited for a lock in vain.
	lastBlocked atomic.Pointer[time.Time]
}

var _ driver.Store = (*Store)(nil)

// New returns a store in db. It creates the tables if they are missing, and
// upgrades those of an earlier release, whose processes can then commit nothing.
// It refuses a database whose settings could lose committed data or whose schema
// is newer than this code. A SQLite file is switched to write-ahead logging.
func New(ctx context.Context, db *bun.DB, options ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("bunstore: the database is nil")
	}
	d, err := newDatabase(db.Dialect().Name(), options)
	if err != nil {
		return nil, err
	}
	d.db, d.pool = db, cmp.Or(d.pool, db.DB)
	s := &Store{database: d}
	for _, stage := range []func(context.Context, *Store) error{d.dialect.inspect, migrate, d.dialect.open} {
		if err := stage(ctx, s); err != nil {
			return nil, errors.Join(fmt.Errorf("bunstore: %w", err), d.dialect.close())
		}
	}
	return s, nil
}

// DB returns the database, for the application's own tables and transactions.
func (s *Store) DB() *bun.DB { return s.db }

// Close releases the store's prepared statements. It closes the database only
// if an Open function opened it, or with [OwnDB].
func (s *Store) Close() error {
	err := s.dialect.close()
	if s.ownsDB {
		err = errors.Join(err, s.db.Close(), s.pool.Close())
	}
	return err
}

// Now implements driver.Store.
func (s *Store) Now(ctx context.Context) (time.Time, error) { return s.dialect.now(ctx, s) }

// named gives the tables in a statement their prefix. It is applied before any
// value is bound.
func (d *database) named(statement string) string {
	return strings.ReplaceAll(statement, defaultPrefix, d.prefix)
}
