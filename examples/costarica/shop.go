package main

import (
	"fmt"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/hacienda"
	"github.com/folio/folio/steps/hacienda/xades"
)

// shop is the part that an application would write: how its values become documents.
type shop struct {
	till   hacienda.Terminal
	orders map[keys.Key]Order // stands in for the application's own tables

	issue  *saga.Saga[Order, steps.Receipt]
	annul  *saga.Saga[steps.Annulment, steps.Receipt]
	accept *saga.Saga[Purchase, steps.Receipt]
}

func newShop(provider steps.Provider, signer *xades.Signer, orders ...Order) (*shop, error) {
	till, err := hacienda.NewTerminal(shopID, 1, 1)
	if err != nil {
		return nil, err
	}
	s := &shop{till: till, orders: map[keys.Key]Order{}}
	for _, order := range orders {
		s.orders[order.Key()] = order
	}

	s.issue = steps.Issue(Order.Key, xades.Signed(signer, steps.Template[Order]{
		Provider: provider, Series: till.Series(costarica.Invoice), Render: s.invoice,
	})).Saga("issue")

	s.annul = steps.Annul(xades.Signed(signer, steps.Template[steps.Annulment]{
		Provider: provider, Series: till.Series(costarica.CreditNote), Render: s.creditNote,
	})).Saga("annul")

	answer := func(p Purchase) steps.Answer { return steps.Answer{To: steps.Reference{Clave: p.Clave.String()}} }
	s.accept = steps.ReceiverMessage(answer, xades.Signed(signer, steps.Template[Purchase]{
		Provider: provider, Series: till.Series(costarica.ReceiverAccept), Render: acceptance,
	})).Saga("accept")
	return s, nil
}

func (s *shop) invoice(r *saga.Run, order Order, doc *steps.Document) error {
	var cites *citation
	if rejected := doc.Number.Replaces; rejected.Clave != "" {
		// Code 07 is valid in both editions of the schemas. That of 2026 adds 16 for this case.
		cites = &citation{rejected, "10", "07", "Sustituye un comprobante rechazado"}
	}
	doc.Total = order.Total()
	return s.sale(r, "factura", order, cites, doc)
}

func (s *shop) creditNote(r *saga.Run, a steps.Annulment, doc *steps.Document) error {
	order, ok := s.orders[doc.Refers.Key]
	if !ok || !doc.Total.Equal(order.Total()) {
		return fmt.Errorf("%s is not a whole order of this shop", doc.Refers.Key)
	}
	return s.sale(r, "nota", order, &citation{doc.Refers, "01", "01", a.Reason}, doc)
}

func (s *shop) sale(r *saga.Run, template string, order Order, cites *citation, doc *steps.Document) error {
	clave, err := s.till.Clave(r, doc.Number, costarica.Normal)
	if err != nil {
		return err
	}
	doc.Clave = clave.String()
	doc.Body, err = page{clave, doc.Number, order, cites}.render(template)
	return err
}

func acceptance(_ *saga.Run, p Purchase, doc *steps.Document) (err error) {
	doc.Body, err = page{Clave: p.Clave, Number: doc.Number, Order: p.Order}.render("mensaje")
	return err
}
