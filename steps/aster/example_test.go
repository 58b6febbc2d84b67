package aster_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

func Example() {
	sim, err := providertest.NewAster(providertest.AsterConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	sim.Inject(providertest.Fault{LoseReply: true})

	provider, err := aster.New(aster.Config{BaseURL: sim.URL, APIKey: "aster_test_key"})
	if err != nil {
		log.Fatal(err)
	}
	submit := steps.Submit(provider).Saga("submit")
	engine, err := saga.New(saga.Config{Store: memory.New()}, submit)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go engine.Work(ctx)

	receipt, err := submit.Run(ctx, engine, steps.Document{Key: keys.Order("1042"), Body: []byte(`{"consecutive_number":87}`)})
	fmt.Println(receipt.Status, receipt.Number, receipt.Replayed, err)
	fmt.Println(len(sim.Requests()), "requests,", len(sim.Documents()), "document")
	// Output:
	// sent 87 true <nil>
	// 2 requests, 1 document
}

// withLookUp supplies a look-up that reads the simulator's records.
func withLookUp(sim *providertest.Aster) aster.Config {
	return aster.Config{
		BaseURL: sim.URL, APIKey: "aster_test_key",
		Find: func(_ context.Context, r steps.Request) (steps.Receipt, error) {
			held := append(sim.ByKey(r.Key.Header(r.Tenant)), sim.ByNumber(r.Number)...)
			switch {
			case len(held) == 0:
				return steps.Receipt{}, saga.ErrNotFound
			case !bytes.Equal(held[0].Body, r.Body):
				return steps.Receipt{}, steps.ErrForeign
			}
			return steps.Receipt{ID: held[0].ID}, nil
		},
	}
}
