package scratch

import (
	"context"
	"database/sql"
	"fmt"
)

var durability = map[string]string{
	SQLite: `SELECT 'SQLite ' || sqlite_version() || ', journal_mode=' || journal_mode
		|| ', synchronous=' || CASE synchronous WHEN 2 THEN 'FULL' ELSE synchronous END
		FROM pragma_journal_mode, pragma_synchronous`,
	Postgres: `SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1) || ', ' || string_agg(name || '=' || setting, ', ' ORDER BY name)
		FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit', 'full_page_writes', 'wal_sync_method')`,
	MySQL: `SELECT CONCAT(@@version, ', innodb_flush_log_at_trx_commit=', @@innodb_flush_log_at_trx_commit,
		', log_bin=', @@log_bin, ', sync_binlog=', @@sync_binlog)`,
}

// Durability reads the settings that decide what a commit survives, from one of
// db's own connections.
func (d *Database) Durability(ctx context.Context, db *sql.DB) (settings string, err error) {
	if err := db.QueryRowContext(ctx, durability[d.Kind]).Scan(&settings); err != nil {
		return "", fmt.Errorf("reading the durability settings: %w", err)
	}
	return settings, nil
}

// Settle does now what a server would soon do in the background after a bulk
// load, where it would be charged to whatever is measured next. SQLite does
// nothing of the kind.
func (d *Database) Settle(ctx context.Context) error {
	if d.Kind == SQLite {
		return nil
	}
	list, verb := "SELECT GROUP_CONCAT(table_schema, '.', table_name)", "ANALYZE TABLE "
	if d.Kind == Postgres {
		list, verb = "SELECT string_agg(table_schema || '.' || table_name, ',')", "VACUUM ANALYZE "
	}
	return d.admin(func(db *sql.DB) error {
		var tables string
		err := db.QueryRowContext(ctx, list+" FROM information_schema.tables WHERE table_type = 'BASE TABLE' AND table_schema = '"+d.Name+"'").Scan(&tables)
		if err == nil {
			_, err = db.ExecContext(ctx, verb+tables)
		}
		return err
	})
}

// Size returns the bytes that tables and indexes take, without any log.
func (d *Database) Size(ctx context.Context) (bytes int64, err error) {
	query := "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
	switch d.Kind {
	case Postgres:
		query = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relkind = 'r' AND relnamespace = '" + d.Name + "'::regnamespace"
	case MySQL:
		query = "SELECT sum(data_length + index_length) FROM information_schema.tables WHERE table_schema = '" + d.Name + "'"
	}
	if err := d.Settle(ctx); err != nil { // MySQL's figures are as old as its statistics
		return 0, err
	}
	err = d.admin(func(db *sql.DB) error { return db.QueryRowContext(ctx, query).Scan(&bytes) })
	return bytes, err
}
