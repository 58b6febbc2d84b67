package econnect_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/econnect"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

func Example() {
	sim, err := providertest.NewEConnect(providertest.EConnectConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()

	provider, err := econnect.New(econnect.Config{
		BaseURL: sim.URL, TokenURL: sim.TokenURL,
		ClientID: "shop", ClientSecret: "test-secret",
		Party:   "0106:12345678",
		Webhook: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	issue := steps.Issue(keys.Order, steps.Template[string]{
		Provider: provider, Series: steps.Series{Name: "invoices"},
		Render: func(_ *saga.Run, _ string, doc *steps.Document) error {
			doc.Body = fmt.Appendf(nil, "<Invoice><ID>%s</ID></Invoice>", doc.Number)
			return nil
		},
	}).Saga("issue")
	engine, err := saga.New(saga.Config{Store: memory.New()}, issue)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go engine.Work(ctx)

	hook, err := econnect.Webhook(engine, econnect.WebhookConfig{Secret: "hook-secret"})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(hook)
	defer server.Close()
	sim.SetWebhook(server.URL, "hook-secret")

	receipt, err := issue.Run(ctx, engine, "1042")
	fmt.Println(receipt.Number, receipt.Status, receipt.Verdict.Code, err)
	// Output: 1 accepted InvoiceSent <nil>
}

func ExampleInvoiceResponse() {
	body, err := econnect.InvoiceResponse{
		Status:  econnect.Rejected,
		Reasons: map[string]string{"PRI": "The price is not the agreed one."},
	}.Body()
	fmt.Println(string(body), err)
	// Output: {"status":"RE","reasons":{"PRI":"The price is not the agreed one."}} <nil>
}

func ExampleDirectory_Query() {
	sim, err := providertest.NewEConnect(providertest.EConnectConfig{Recipients: []string{"9944:NL123456789B01"}})
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	directory, err := econnect.NewDirectory(econnect.Config{
		BaseURL: sim.URL, TokenURL: sim.TokenURL, ClientID: "shop", ClientSecret: "test-secret", Party: "0106:12345678",
	})
	if err != nil {
		log.Fatal(err)
	}

	recipient, err := directory.Query(context.Background(), "0106:87654321", "9944:NL123456789B01")
	fmt.Println(recipient.ID, recipient.Channel, err)
	// Output: 9944:NL123456789B01 peppol <nil>
}
