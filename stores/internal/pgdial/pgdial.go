// Package pgdial turns a PostgreSQL URL into a pool of connections.
package pgdial

import (
	"database/sql"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/folio/folio/stores/internal/connect"
)

// Open returns a pool for url, without connecting. No error holds the password.
func Open(url string) (*sql.DB, error) {
	if _, err := connect.URL(url, "postgres", "postgresql"); err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// pgx quotes the URL before the cause, and hides only some passwords.
		message := err.Error()
		if end := strings.LastIndex(message, "`: "); end >= 0 {
			return nil, errors.New("the URL is not valid: " + message[end+len("`: "):])
		}
		return nil, errors.New("the URL is not valid")
	}
	// One round trip a statement, and none prepared by name in the session.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return stdlib.OpenDB(*config), nil
}
