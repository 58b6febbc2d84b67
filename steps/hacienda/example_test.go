package hacienda_test

import (
	"context"
	"fmt"
	"log"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/hacienda"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

// This sends a document that is signed already. examples/costarica also numbers
// and signs its documents, and awaits their verdicts.
func Example() {
	sim, err := providertest.NewHacienda(providertest.HaciendaConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	sim.Inject(providertest.Fault{LoseReply: true})

	provider, err := hacienda.New(hacienda.Config{
		BaseURL: sim.URL, TokenURL: sim.TokenURL,
		ClientID: "api-stag", Username: "shop", Password: "test-password",
	})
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

	receipt, err := submit.Run(ctx, engine, steps.Document{Key: keys.Order("1042"), Body: []byte(factura)})
	fmt.Println(receipt.Number, receipt.Status, receipt.Found, err)
	// Output: 00100001010000000001 accepted true <nil>
}
