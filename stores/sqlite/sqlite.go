// Package sqlite keeps sagas in a SQLite file, through a driver in pure Go.
// Processes on one host may share the file; a network file system cannot.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/uptrace/bun/dialect/sqlitedialect"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/internal/connect"
)

// These serve the application's own use of Store.DB as well. Only macOS heeds
// fullfsync, and does not reach the disk without it.
const settings = "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"

// Open opens the database at path, or creates it for its owner alone to read.
// Every commit is flushed to disk. The path is a file's name, not a DSN: for
// settings of your own, pass a *bun.DB to bunstore.New.
func Open(ctx context.Context, path string, options ...bunstore.Option) (*bunstore.Store, error) {
	store, err := open(ctx, path, options)
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	return store, nil
}

func open(ctx context.Context, path string, options []bunstore.Option) (*bunstore.Store, error) {
	if path == "" || path == ":memory:" || strings.HasPrefix(path, "file:") || strings.Contains(path, "://") {
		return nil, errors.New("the path must name a file, and not be empty, :memory:, a DSN or a URL")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := create(path); err != nil {
		return nil, err
	}
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings}
	application, err := newPool(dsn.String())
	if err != nil {
		return nil, err
	}
	engine, err := newPool(dsn.String())
	if err != nil {
		return nil, errors.Join(err, application.Close())
	}
	store, err := connect.Store(ctx, application, engine, sqlitedialect.New(), options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return store, nil
}

func newPool(dsn string) (*sql.DB, error) {
	pool, err := sql.Open("sqlite", dsn)
	if err == nil {
		const connections = 8
		pool.SetMaxOpenConns(connections)
		pool.SetMaxIdleConns(connections)
	}
	return pool, err
}

// create also gives a better reason than SQLite's "unable to open". It never
// opens a file that exists: closing it would drop the locks that this process
// holds on it.
func create(path string) error {
	creating.Lock()
	defer creating.Unlock()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		return file.Close()
	}
	if !errors.Is(err, os.ErrExist) {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory", path)
	}
	return nil
}

// creating keeps another Open from locking a new file before create closes it.
var creating sync.Mutex
