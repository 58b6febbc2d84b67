// Command customstep runs a checkout saga, made of three custom steps and the
// built-in invoice, through a success, a declined card and a failed e-mail.
//
// It needs nothing: the database is a temporary SQLite file, the provider is a
// simulator, and the shop is a fake. The saga is in checkout.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/sqlite"
)

var orders = []Order{
	{ID: "1041", Item: "coffee", Cents: 4200, Card: "tok_good", Email: "buyer@example.com"},
	{ID: "1042", Item: "grinder", Cents: 9900, Card: "tok_declined", Email: "buyer@example.com"},
	{ID: "1043", Item: "kettle", Cents: 3550, Card: "tok_good", Email: "buyer@example.invalid"},
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "customstep")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := sqlite.Open(ctx, filepath.Join(dir, "folio.db"))
	if err != nil {
		return err
	}
	defer store.Close()

	simulator, err := providertest.NewAster(providertest.AsterConfig{})
	if err != nil {
		return err
	}
	defer simulator.Close()
	provider, err := aster.New(aster.Config{BaseURL: simulator.URL, APIKey: "example"})
	if err != nil {
		return err
	}

	shop := &shop{}
	checkout := newCheckout(shop, provider)
	engine, err := saga.New(saga.Config{Store: store, Logger: slog.New(slog.DiscardHandler)}, checkout)
	if err != nil {
		return err
	}
	go engine.Work(ctx)
	defer func() { _ = engine.Stop(ctx) }() // fails only with ctx

	for _, order := range orders {
		seen := len(shop.history())
		number, err := checkout.Run(ctx, engine, order)
		switch key := orderKey(order); {
		case err == nil:
			fmt.Fprintf(out, "%s completed with invoice %s\n", key, number)
		case errors.Is(err, saga.ErrRejected):
			fmt.Fprintf(out, "%s rejected and undone: %v\n", key, err)
		case errors.Is(err, saga.ErrParked):
			fmt.Fprintf(out, "%s parked for an operator: %v\n", key, err)
		default:
			return err
		}
		for _, did := range shop.history()[seen:] {
			fmt.Fprintf(out, "  shop:   %s %s\n", did.verb, did.detail)
		}
		switch entry, err := steps.NewLedger(engine).Get(ctx, orderKey(order)); {
		case err == nil:
			fmt.Fprintf(out, "  ledger: invoice %s is %s\n", entry.Number, entry.Status)
		case errors.Is(err, saga.ErrNotFound):
			fmt.Fprintln(out, "  ledger: no invoice, and no number used")
		default:
			return err
		}
	}
	return nil
}
