package main

import (
	"encoding/xml"
	"errors"
	"time"

	"github.com/shopspring/decimal"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

// Order is a row of the shop's own table, and the input of its invoice.
type Order struct {
	ID       string          `json:"id" bun:",pk"`
	Customer string          `json:"customer"`
	Total    decimal.Decimal `json:"total" bun:"type:varchar(40)"`
}

// Return is the nth return of goods from an order.
type Return struct {
	Order  string          `json:"order"`
	Number int             `json:"number"`
	Amount decimal.Decimal `json:"amount"`
}

type invoicing struct {
	invoice *saga.Saga[Order, steps.Receipt]
	credit  *saga.Saga[Return, steps.Receipt]
	annul   *saga.Saga[steps.Annulment, steps.Receipt]
}

func newInvoicing(provider steps.Provider) invoicing {
	invoices := steps.Series{Name: "invoices", FileWithin: 48 * time.Hour}
	notes := steps.Series{Name: "credit-notes", Format: func(n steps.Number) string { return "CN-" + decimal.NewFromInt(n.Counter).String() }}

	invoice := steps.Issue(func(o Order) keys.Key { return keys.Order(o.ID) }, steps.Template[Order]{
		Provider: provider, Series: invoices,
		Check: func(o Order) error {
			if o.Customer == "" {
				return errors.New("an order needs a customer")
			}
			return checkMoney(o.Total)
		},
		Render: func(_ *saga.Run, o Order, doc *steps.Document) error {
			doc.Total = o.Total
			return render("Invoice", o.Customer, doc)
		},
	})
	credit := steps.CreditNote(func(r Return) steps.Credit {
		return steps.Credit{Key: keys.Return(r.Order, r.Number), Invoice: steps.Reference{Key: keys.Order(r.Order)}, Amount: r.Amount}
	}, steps.Template[Return]{
		Provider: provider, Series: notes, Render: renderNote[Return],
		Check: func(r Return) error { return checkMoney(r.Amount) },
	})
	annul := steps.Annul(steps.Template[steps.Annulment]{Provider: provider, Series: notes, Render: renderNote[steps.Annulment]})

	return invoicing{invoice.Saga("invoice"), credit.Saga("return"), annul.Saga("annul")}
}

// checkMoney refuses what a document would have to round, or the table could not hold.
func checkMoney(amount decimal.Decimal) error {
	if exponent := int(amount.Exponent()); !amount.IsPositive() || exponent < -2 || amount.NumDigits()+exponent > 12 {
		return errors.New("an amount must be above zero, with at most 12 digits and 2 decimals")
	}
	return nil
}

func renderNote[T any](_ *saga.Run, _ T, doc *steps.Document) error {
	return render("CreditNote", "", doc)
}

// render writes a sketch of UBL. A real shop would use a library that knows Peppol's rules.
func render(root, customer string, doc *steps.Document) (err error) {
	doc.Body, err = xml.Marshal(struct {
		XMLName  xml.Name
		ID       string
		Date     string `xml:"IssueDate"`
		Credits  string `xml:"BillingReference,omitempty"`
		Customer string `xml:"AccountingCustomerParty,omitempty"`
		Amount   string `xml:"PayableAmount"`
	}{
		XMLName: xml.Name{Space: "urn:oasis:names:specification:ubl:schema:xsd:" + root + "-2", Local: root},
		ID:      doc.Number.Text, Date: doc.Number.At.Format(time.DateOnly),
		Credits: doc.Refers.Number, Customer: customer, Amount: doc.Total.StringFixed(2),
	})
	return err
}
