package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

// Order is the saga's input.
type Order struct {
	ID    string
	Item  string
	Cents int64
	Card  string // the payment service's token, never the card's number
	Email string
}

func orderKey(o Order) keys.Key { return keys.Order(o.ID) }

type letter struct{ To, Invoice string }

// newCheckout returns a saga that gives the number of the order's invoice.
func newCheckout(shop *shop, provider steps.Provider) *saga.Saga[Order, string] {
	reserve := saga.Step[Order, struct{}]{
		Name: "reserve-stock",
		Do: func(_ context.Context, call *saga.Call, o Order) (struct{}, error) {
			shop.reserve(call.Key.String(), o.Item)
			return struct{}{}, nil
		},
		Undo: func(_ context.Context, call *saga.Call, o Order, _ struct{}) error {
			shop.release(call.Key.String(), o.Item)
			return nil
		},
	}

	charge := saga.Step[Order, string]{
		Name: "charge",
		Do: func(_ context.Context, call *saga.Call, o Order) (string, error) {
			payment, err := shop.charge(call.Key.String(), o.Card, o.Cents)
			if errors.Is(err, errDeclined) {
				return "", saga.Reject("card_declined", err) // it certainly did not happen
			}
			return payment, err // any other error is retried under the same key
		},
		Undo: func(_ context.Context, call *saga.Call, _ Order, payment string) error {
			shop.refund(call.Key.String(), payment)
			return nil
		},
	}

	// An invoice that the provider holds is a point of no return: whatever fails
	// after it parks the run for an operator, and undoes nothing.
	invoice := steps.Issue(orderKey, steps.Template[Order]{
		Provider: provider,
		Series:   steps.Series{Name: "web"},
		Render: func(_ *saga.Run, o Order, doc *steps.Document) (err error) {
			doc.Body, err = json.Marshal(map[string]any{"consecutive_number": doc.Number.Text, "item": o.Item, "cents": o.Cents})
			return err
		},
	})

	email := saga.Step[letter, struct{}]{
		Name: "email",
		Do: func(_ context.Context, call *saga.Call, l letter) (struct{}, error) {
			err := shop.mail(call.Key.String(), l.To, "Your invoice is number "+l.Invoice)
			if errors.Is(err, errNoMailbox) {
				err = saga.Reject("bad_address", err)
			}
			return struct{}{}, err
		},
		Final: true, // nobody can take an e-mail back
	}

	return saga.Define("checkout", orderKey, func(r *saga.Run, o Order) (string, error) {
		if _, err := reserve.Call(r, o); err != nil {
			return "", err
		}
		if _, err := charge.Call(r, o); err != nil {
			return "", err
		}
		receipt, err := invoice.Call(r, o)
		if err != nil {
			return "", err
		}
		_, err = email.Call(r, letter{To: o.Email, Invoice: receipt.Number})
		return receipt.Number, err
	})
}
