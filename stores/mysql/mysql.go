// Package mysql keeps sagas in MySQL 8 or MariaDB 10.6, or later, through
// go-sql-driver/mysql.
package mysql

import (
	"context"
	"fmt"

	"github.com/uptrace/bun/dialect/mysqldialect"

	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/internal/connect"
	"github.com/folio/folio/stores/internal/mysqldial"
)

// Open connects to a URL such as mysql://user:password@host:3306/name. Its
// query holds the driver's parameters, such as tls=true. No error holds the
// password.
func Open(ctx context.Context, url string, options ...bunstore.Option) (*bunstore.Store, error) {
	store, err := connect.Server(ctx, url, mysqldial.Open, mysqldial.OpenForEngine, mysqldialect.New(), options)
	if err != nil {
		return nil, fmt.Errorf("mysql: %w", err)
	}
	return store, nil
}
