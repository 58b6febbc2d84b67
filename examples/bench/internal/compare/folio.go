package compare

import (
	"context"

	"github.com/folio/folio/examples/bench/internal/scratch"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/saga"
)

// startFolio runs W3 with the store's and the engine's default settings.
func startFolio(ctx context.Context, database *scratch.Database, work *w3.Work) (*system, error) {
	definition := work.Saga(nil)
	folio, err := database.Start(ctx, saga.Config{}, nil, definition)
	if err != nil {
		return nil, err
	}
	return &system{db: folio.Store.DB().DB, stop: folio.Close, run: func(ctx context.Context, o w3.Order) (string, error) {
		return definition.Run(ctx, folio.Engine, o)
	}}, nil
}
