package compare

import (
	"context"
	"database/sql"
	"log/slog"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/folio/folio/examples/bench/internal/scratch"
	"github.com/folio/folio/examples/bench/internal/w3"
)

// system is one library, running on one database.
type system struct {
	// run starts the order's saga, or finds it finished, and returns its result.
	run func(context.Context, w3.Order) (string, error)
	// db reaches the connections that the library commits on.
	db *sql.DB
	// stop ends its pollers and closes its connections.
	stop func() error
}

var starters = map[string]func(context.Context, *scratch.Database, *w3.Work) (*system, error){
	"folio": startFolio,
	"dbos":  startDBOS,
	"river": startRiver,
}

var peerLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// peerPool is a peer's connections, at the settings under which both were fastest.
type peerPool struct {
	db  *sql.DB
	pgx *pgxpool.Pool // under db, on PostgreSQL
}

func openPeerPool(ctx context.Context, database *scratch.Database) (*peerPool, error) {
	if database.Kind == scratch.SQLite {
		// The same driver as Folio's. With one connection no writer waits on a busy lock.
		db, err := sql.Open("sqlite", "file:"+database.Address+"?_txlock=immediate&_pragma=busy_timeout(5000)"+
			"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=foreign_keys(ON)")
		if err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(1)
		return &peerPool{db: db}, nil
	}
	config, err := pgxpool.ParseConfig(database.Address)
	if err != nil {
		return nil, err
	}
	config.MinConns, config.MaxConns = 8, 8
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	return &peerPool{db: stdlib.OpenDBFromPool(pool), pgx: pool}, nil
}

func (p *peerPool) close() error {
	if p.pgx != nil {
		defer p.pgx.Close()
	}
	return p.db.Close()
}
