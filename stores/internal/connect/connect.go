// Package connect holds what the Open functions share.
package connect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/schema"

	"github.com/folio/folio/stores/bunstore"
)

// Store returns a store that owns db, or closes db.
func Store(ctx context.Context, db *sql.DB, dialect schema.Dialect, options []bunstore.Option) (*bunstore.Store, error) {
	store, err := bunstore.New(ctx, bun.NewDB(db, dialect), append(slices.Clip(options), bunstore.OwnDB())...)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return store, nil
}

// Server does the same for a database across a network, given its URL and a
// function that turns that into a pool.
func Server(ctx context.Context, location string, dial func(string) (*sql.DB, error), dialect schema.Dialect, options []bunstore.Option) (*bunstore.Store, error) {
	db, err := dial(location)
	if err != nil {
		return nil, err
	}
	// The engine batches its work, so needs few connections. Idle ones are kept
	// through a burst, and closed before a server or a firewall drops them.
	const connections = 16
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.SetConnMaxIdleTime(30 * time.Second)
	if err := db.PingContext(ctx); err != nil {
		u, _ := url.Parse(location) // as dial did
		return nil, errors.Join(fmt.Errorf("connecting to %q: %w", u.Host, err), db.Close())
	}
	return Store(ctx, db, dialect, options)
}

// URL parses a database's URL. Its errors quote no part of the text, because in
// a malformed URL any part may be the password.
func URL(text string, schemes ...string) (*url.URL, error) {
	scheme, rest, found := strings.Cut(text, "://")
	if !found || !slices.Contains(schemes, scheme) {
		return nil, fmt.Errorf("the URL does not begin with %s://", schemes[0])
	}
	u, err := url.Parse(text)
	// A password with a bare "/", "?" or "#" spills into the parts after the host.
	if end := strings.IndexAny(rest, "/?#"); err != nil || end >= 0 && strings.Contains(rest[end:], "@") {
		return nil, fmt.Errorf("the URL is not like %s://user:password@host:port/name; percent-encode any of @ / ? # %% and space within a part", schemes[0])
	}
	return u, nil
}
