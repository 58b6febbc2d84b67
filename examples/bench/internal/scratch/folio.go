package scratch

import (
	"context"
	"errors"
	"time"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/mysql"
	"github.com/folio/folio/stores/postgres"
	"github.com/folio/folio/stores/sqlite"
)

var openers = map[string]func(context.Context, string, ...bunstore.Option) (*bunstore.Store, error){
	SQLite: sqlite.Open, Postgres: postgres.Open, MySQL: mysql.Open,
}

// Folio is an engine at work, as an application would have it.
type Folio struct {
	Store  *bunstore.Store
	Engine *saga.Engine
}

// Start opens a store with its default settings and sets an engine to work on
// it. If wrap is set, the engine sees the store through it.
func (d *Database) Start(ctx context.Context, config saga.Config, wrap func(saga.Store) saga.Store, sagas ...saga.Definition) (*Folio, error) {
	store, err := openers[d.Kind](ctx, d.Address)
	if err != nil {
		return nil, err
	}
	if config.Store = store; wrap != nil {
		config.Store = wrap(store)
	}
	engine, err := saga.New(config, sagas...)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	go engine.Work(ctx)
	return &Folio{Store: store, Engine: engine}, nil
}

// Close stops the engine and closes the store.
func (f *Folio) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return errors.Join(f.Engine.Stop(ctx), f.Store.Close())
}
