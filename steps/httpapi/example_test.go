package httpapi_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/httpapi"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

type Payment struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

func (p Payment) Key() keys.Key { return keys.Order(p.Order) }

type Charge struct {
	ID string `json:"id"`
}

func ExampleStep() {
	api, err := providertest.NewDraftAPI(providertest.DraftAPIConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer api.Close()
	api.Inject(providertest.Fault{LoseReply: true})

	client, err := httpapi.New(httpapi.Config{BaseURL: api.URL, Token: "test-token"})
	if err != nil {
		log.Fatal(err)
	}
	charge, err := httpapi.Step[Payment, Charge]("charge", Payment.Key, client,
		httpapi.Endpoint{Route: "POST /orders/{order}/charges", KeyLifetime: 24 * time.Hour})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	pay := saga.Define("pay", Payment.Key, charge.Call)
	engine, err := saga.New(saga.Config{Store: memory.New()}, pay)
	if err != nil {
		log.Fatal(err)
	}
	go engine.Work(ctx)

	result, err := pay.Run(ctx, engine, Payment{Order: "1042", Cents: 11300})
	fmt.Println(result.ID, err)
	fmt.Println(len(api.Requests()), "requests,", len(api.Documents()), "charge")
	// Output:
	// doc-1 <nil>
	// 2 requests, 1 charge
}

func ExampleProvider() {
	api, err := providertest.NewDraftAPI(providertest.DraftAPIConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer api.Close()

	client, err := httpapi.New(httpapi.Config{BaseURL: api.URL})
	if err != nil {
		log.Fatal(err)
	}
	provider, err := httpapi.Provider("acme", client, httpapi.Endpoint{Route: "/v1/{kind}s", KeyLifetime: 24 * time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	submit := steps.Submit(provider).Saga("submit")
	engine, err := saga.New(saga.Config{Store: memory.New()}, submit)
	if err != nil {
		log.Fatal(err)
	}

	receipt, err := submit.Run(context.Background(), engine, steps.Document{Key: keys.Order("1042"), Body: []byte("{}")})
	fmt.Println(receipt.Status, receipt.ID, api.Requests()[0].Route, err)
	// Output: sent doc-1 /v1/invoices <nil>
}
