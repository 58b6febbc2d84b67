package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/folio/folio/stores"
	"github.com/folio/folio/stores/bunstore"
)

func upgrade(ctx context.Context, args []string) error {
	f := newFlags("upgrade", "--db DB")
	db := f.String("db", "", "the `database`: "+stores.Usage)
	if err := f.parseAlone(args, "db"); err != nil {
		return err
	}
	return upgradeExisting(ctx, *db)
}

// upgradeExisting moves a database to this release's schema, and creates none.
func upgradeExisting(ctx context.Context, location string) error {
	store, err := stores.OpenExisting(ctx, location)
	if errors.Is(err, bunstore.ErrOldSchema) {
		store, err = stores.Open(ctx, location)
	}
	if err != nil {
		return err
	}
	return store.Close()
}

// openExisting never upgrades: looking at a database must not stop the older
// processes that work on it.
func openExisting(ctx context.Context, location string) (*bunstore.Store, error) {
	store, err := stores.OpenExisting(ctx, location)
	if errors.Is(err, bunstore.ErrOldSchema) {
		err = fmt.Errorf(`%w: stop that release's processes, and run "invoicer upgrade" with the same --db`, bunstore.ErrOldSchema)
	}
	return store, err
}

// readable calls read with the location. If that is a SQLite file of an earlier
// release, it calls read again with an upgraded copy.
func readable(ctx context.Context, location string, read func(location string) error) error {
	err := read(location)
	if !errors.Is(err, bunstore.ErrOldSchema) || strings.Contains(location, "://") {
		return err
	}
	dir, err := os.MkdirTemp("", "invoicer")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	copied := filepath.Join(dir, "copy.db")
	if err := copyDatabase(ctx, location, copied); err != nil {
		return fmt.Errorf("copying the database of an earlier release to read it: %w", err)
	}
	if err := upgradeExisting(ctx, copied); err != nil {
		return err
	}
	return read(copied)
}

// copyDatabase takes a consistent copy, whoever is writing.
func copyDatabase(ctx context.Context, from, to string) error {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(from)+"?_pragma=busy_timeout(30000)")
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, "VACUUM INTO ?", to)
	return err
}
