// Package scratch makes throwaway databases and runs Folio on them.
package scratch

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
)

// The kinds of database.
const (
	SQLite   = "sqlite"
	Postgres = "postgres"
	MySQL    = "mysql"
)

// Database is a SQLite file in the temporary directory, or a schema of its own
// on a server.
type Database struct {
	Kind string
	// Name is the schema's.
	Name string
	// Address is the file's path, or a URL that leads into the schema.
	Address string
}

// Variable names the environment variable that holds a server's URL.
func Variable(kind string) string { return "FOLIO_TEST_" + strings.ToUpper(kind) }

// Available reports whether a database of that kind can be made.
func Available(kind string) bool { return kind == SQLite || os.Getenv(Variable(kind)) != "" }

// Create makes an empty database. The caller drops it.
func Create(ctx context.Context, kind string) (*Database, error) {
	if kind == SQLite {
		dir, err := os.MkdirTemp("", "folio-bench-")
		return &Database{Kind: kind, Address: filepath.Join(dir, "bench.db")}, err
	}
	u, err := server(kind)
	if err != nil {
		return nil, err
	}
	d := &Database{Kind: kind, Name: "folio_bench_" + strings.ToLower(rand.Text()[:12])}
	if kind == Postgres {
		query := u.Query()
		query.Set("search_path", d.Name)
		u.RawQuery = query.Encode()
	} else {
		u.Path = "/" + d.Name
	}
	d.Address = u.String()
	// An interrupt between the statement and its answer would leave the schema behind.
	return d, d.exec(context.WithoutCancel(ctx), "CREATE SCHEMA "+d.Name)
}

// Drop removes the database, even after an interrupt.
func (d *Database) Drop() error {
	switch d.Kind {
	case SQLite:
		return os.RemoveAll(filepath.Dir(d.Address))
	case Postgres:
		return d.exec(context.Background(), "DROP SCHEMA "+d.Name+" CASCADE")
	default:
		return d.exec(context.Background(), "DROP SCHEMA "+d.Name)
	}
}

func server(kind string) (*url.URL, error) {
	u, err := url.Parse(os.Getenv(Variable(kind)))
	if err != nil || u.Scheme == "" {
		return nil, fmt.Errorf("%s does not hold a URL", Variable(kind))
	}
	return u, nil
}

// admin calls f with connections apart from those of any measured system.
func (d *Database) admin(f func(*sql.DB) error) error {
	db, err := d.dial()
	if err != nil {
		return err
	}
	return errors.Join(f(db), db.Close())
}

func (d *Database) dial() (*sql.DB, error) {
	if d.Kind == SQLite {
		return sql.Open("sqlite", d.Address)
	}
	u, err := server(d.Kind)
	if err != nil {
		return nil, err
	}
	if d.Kind == Postgres {
		return sql.Open("pgx", u.String())
	}
	config, err := mysql.ParseDSN("tcp(" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")) + ")/?" + u.RawQuery)
	if err != nil {
		return nil, err
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func (d *Database) exec(ctx context.Context, statement string) error {
	return d.admin(func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, statement)
		return err
	})
}
