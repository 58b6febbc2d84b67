package main

import (
	"context"
	"fmt"
	"time"

	"github.com/shopspring/decimal"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/sqlite"
)

// creditAndAnnul uses the library as a backend would, on the workers' database.
func (s *stage) creditAndAnnul(ctx context.Context) error {
	provider, err := aster.New(aster.Config{
		BaseURL: s.aster.URL, APIKey: "demo",
		CreditNoteRoute: providertest.AsterCreditNoteRoute, AnnulRoute: providertest.AsterAnnulRoute,
	})
	if err != nil {
		return err
	}
	provider.Retry.Initial = 100 * time.Millisecond

	credit := steps.CreditNote(func(c steps.Credit) steps.Credit { return c }, steps.Template[steps.Credit]{
		Provider: provider,
		Series:   steps.Series{Name: "aster-credit-notes"},
		Render: func(_ *saga.Run, _ steps.Credit, note *steps.Document) error {
			note.Body = fmt.Appendf(nil, `{"consecutive_number": %s, "credits": %s, "total": "%s"}`, note.Number, note.Refers.Number, note.Total)
			return nil
		},
	}).Saga("credit-note")
	annul := steps.Annul(steps.Template[steps.Annulment]{Provider: provider}).Saga("annul")

	store, err := sqlite.Open(ctx, s.db())
	if err != nil {
		return err
	}
	defer store.Close()
	engine, err := saga.New(saga.Config{Store: store}, credit, annul)
	if err != nil {
		return err
	}
	defer func() { _ = within(reportGrace, engine.Stop) }()

	note, err := credit.Run(ctx, engine, steps.Credit{
		Key: keys.Return("1040", 1), Invoice: steps.Reference{Key: keys.Order("1040")},
		Amount: decimal.NewFromInt(45), InvoiceTotal: decimal.NewFromInt(120),
	})
	if err != nil {
		return err
	}
	fmt.Printf("5. Part of pedido-1040 is returned: %s is credit note %s.\n", note.Key, note.Number)

	var invoice steps.Receipt
	for _, reason := range []string{"the customer called", "the customer wrote too"} {
		if invoice, err = annul.Run(ctx, engine, steps.Annulment{Of: steps.Reference{Key: keys.Order("1041")}, Reason: reason}); err != nil {
			return err
		}
	}
	fmt.Printf("6. Two people ask to annul %s: invoice %s is %s.\n", invoice.Key, invoice.Number, invoice.Status)
	return nil
}
