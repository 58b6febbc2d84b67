package compare

import (
	"context"
	"errors"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite" // classifies SQLite's errors

	"github.com/folio/folio/examples/bench/internal/scratch"
	"github.com/folio/folio/examples/bench/internal/w3"
)

// startDBOS runs W3 as a workflow in the caller's process, with no queue.
func startDBOS(ctx context.Context, database *scratch.Database, work *w3.Work) (*system, error) {
	pool, err := openPeerPool(ctx, database)
	if err != nil {
		return nil, err
	}
	// A fixed version spares it hashing this program at every start.
	config := dbos.Config{AppName: "bench", ApplicationVersion: "1", Logger: peerLogger}
	if pool.pgx != nil {
		config.SystemDBPool, config.DatabaseSchema = pool.pgx, database.Name
	} else {
		config.SQLiteSystemDB = pool.db
	}
	app, err := dbos.NewContext(ctx, config)
	if err != nil {
		return nil, errors.Join(err, pool.close())
	}
	stop := func() error { return errors.Join(dbos.Shutdown(app, time.Minute), pool.close()) }

	workflow := func(ctx dbos.Context, o w3.Order) (string, error) {
		result, err := dbos.RunAsStep(ctx, func(context.Context) (string, error) { return work.First(o), nil }, dbos.WithStepName(w3.Steps[0]))
		for _, name := range w3.Steps[1:] {
			if err != nil {
				break
			}
			result, err = dbos.RunAsStep(ctx, func(context.Context) (string, error) { return work.Next(result), nil }, dbos.WithStepName(name))
		}
		return result, err
	}
	dbos.RegisterWorkflow(app, workflow)
	if err := dbos.Launch(app); err != nil {
		return nil, errors.Join(err, stop())
	}
	return &system{db: pool.db, stop: stop, run: func(_ context.Context, o w3.Order) (string, error) {
		handle, err := dbos.RunWorkflow(app, workflow, o, dbos.WithWorkflowID("pedido-"+o.ID))
		if err != nil {
			return "", err
		}
		return handle.GetResult()
	}}, nil
}
