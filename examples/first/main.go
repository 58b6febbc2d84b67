// Command first issues one invoice, to a simulator that loses its reply, and
// keeps its state in folio.db. Run it again, and the receipt is replayed.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/sqlite"
)

func main() {
	simulator := must(providertest.NewAster(providertest.AsterConfig{}))
	defer simulator.Close()
	simulator.Inject(providertest.Fault{LoseReply: true})
	ctx, baseURL, apiKey := context.Background(), simulator.URL, "aster_test_key"

	type Order struct{ ID, Customer string }

	issue := steps.Issue(func(o Order) keys.Key { return keys.Order(o.ID) }, steps.Template[Order]{
		Provider: must(aster.New(aster.Config{BaseURL: baseURL, APIKey: apiKey})),
		Series:   steps.Series{Name: "invoices"},
		Render: func(_ *saga.Run, o Order, doc *steps.Document) (err error) {
			doc.Body, err = json.Marshal(map[string]string{"consecutive_number": doc.Number.Text, "customer": o.Customer})
			return err
		},
	}).Saga("issue-invoice")

	store := must(sqlite.Open(ctx, "folio.db"))
	engine := must(saga.New(saga.Config{Store: store}, issue))
	go engine.Work(ctx) // retries, timers, and runs that a dead process left

	receipt := must(issue.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central"}))
	fmt.Println(receipt.Key, receipt.Number, receipt.Status) // pedido-1042 1 sent

	fmt.Println("requests:", len(simulator.Requests()), "invoices:", len(simulator.Documents()))
	if err := errors.Join(engine.Stop(ctx), store.Close()); err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
