package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/shopspring/decimal"

	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/providertest"
)

// The ids and the supplier's clave are made up.
const (
	shopID        = "3101123456"
	supplierClave = "50601112600310165432100100001010000000087112345678"
)

var (
	first     = Order{"1042", 1, "Cafetería Ñandú & Cía.", "3101000111", "Queque de piña\r\ncon dedicatoria", decimal.NewFromInt(10000)}
	mistyped  = Order{"1043", 1, "Soda de Ejemplo", "3101999999", "Repostería surtida", decimal.NewFromInt(4500)}
	corrected = Order{"1043", 2, "Soda de Ejemplo", "3101000222", "Repostería surtida", decimal.NewFromInt(4500)}
)

// story runs the four cases, and fails if the simulator's records differ from them.
func story(ctx context.Context, out io.Writer, engine *saga.Engine, s *shop, sim *providertest.Hacienda) error {
	tell := func(receipt steps.Receipt, err error) error {
		if err == nil {
			fmt.Fprintf(out, "   %s is %s, number %s\n", receipt.Key, receipt.Status, receipt.Number)
		}
		return err
	}

	fmt.Fprintln(out, "1. Hacienda takes an invoice, and its reply is lost")
	sim.Inject(providertest.Fault{LoseReply: true})
	if err := tell(s.issue.Run(ctx, engine, first)); err != nil {
		return err
	}
	fmt.Fprintf(out, "   %d requests made %d document\n", len(sim.Requests()), len(sim.Documents()))

	fmt.Fprintln(out, "2. It rejects another, which a revision replaces")
	_, err := s.issue.Run(ctx, engine, mistyped)
	if !errors.Is(err, steps.ErrVerdict) {
		return errors.Join(errors.New("the invoice with a mistyped id got no rejection"), err)
	}
	fmt.Fprintf(out, "   %v\n", err)
	if err := tell(s.issue.Run(ctx, engine, corrected)); err != nil {
		return err
	}

	fmt.Fprintln(out, "3. A credit note annuls the first invoice")
	if err := tell(s.annul.Run(ctx, engine, steps.Annulment{Of: steps.Reference{Key: first.Key()}, Reason: "El cliente canceló el pedido"})); err != nil {
		return err
	}

	fmt.Fprintln(out, "4. A Mensaje Receptor accepts a supplier's invoice")
	clave, err := costarica.ParseClave(supplierClave)
	if err != nil {
		return err
	}
	if err := tell(s.accept.Run(ctx, engine, Purchase{clave, Order{BuyerID: shopID, Price: decimal.NewFromInt(25000)}})); err != nil {
		return err
	}

	fmt.Fprintln(out, "The simulator's own records:")
	held := sim.Documents()
	for _, d := range held {
		fmt.Fprintf(out, "   %s  %-16s  %s\n", d.Number, d.Kind, d.Status)
	}
	if len(held) != 5 {
		return fmt.Errorf("the simulator holds %d documents instead of 5", len(held))
	}
	return nil
}
