package main

import (
	"context"
	"crypto/rand"
	"net/http"

	"github.com/shopspring/decimal"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

// The effects of a checkout besides its invoice.
const (
	charge = "charge"
	refund = "refund"
	email  = "email"
)

// application is what a worker runs.
type application struct {
	sagas  []saga.Definition
	starts map[string]func(context.Context, *saga.Engine, Operation) error
}

func newApplication(to endpoints) (*application, error) {
	app := &application{starts: map[string]func(context.Context, *saga.Engine, Operation) error{}}
	whole := func(op Operation) Operation { return op }
	for _, lane := range lanes {
		provider, err := to.provider(lane)
		if err != nil {
			return nil, err
		}
		name := func(kind string) string { return Operation{Lane: lane, Kind: kind}.saga() }
		template := func(kind costarica.DocumentType) steps.Template[Operation] {
			return steps.Template[Operation]{
				Provider: provider, Series: series(lane, kind),
				Render: func(_ *saga.Run, op Operation, doc *steps.Document) error {
					doc.Total = decimal.NewFromInt(op.Amount)
					return render(lane, op.Flaw, doc)
				},
			}
		}
		issue := steps.Issue(Operation.key, template(costarica.Invoice))
		note := steps.CreditNote(func(op Operation) steps.Credit {
			return steps.Credit{Key: op.key(), Invoice: steps.Reference{Key: keys.Order(op.Sale)}, Amount: decimal.NewFromInt(op.Amount)}
		}, template(costarica.CreditNote))
		annulment := steps.Annul(steps.Template[steps.Annulment]{
			Provider: provider, Series: series(lane, costarica.CreditNote),
			Render: func(_ *saga.Run, _ steps.Annulment, doc *steps.Document) error { return render(lane, "", doc) },
		})

		offer(app, issue.Saga(name(invoice)), whole)
		offer(app, note.Saga(name(credit)), whole)
		offer(app, annulment.Saga(name(annul)), Operation.annulment)
		offer(app, saga.Define(name(checkout), Operation.key, to.checkout(issue)), whole)
	}
	return app, nil
}

func offer[In any](app *application, s *saga.Saga[In, steps.Receipt], input func(Operation) In) {
	app.sagas = append(app.sagas, s)
	app.starts[s.Name()] = func(ctx context.Context, e *saga.Engine, op Operation) error {
		_, err := s.Start(ctx, e, input(op))
		return err
	}
}

// checkout gives the checker two things that invoices alone do not: an undo
// that shows at a provider, and an effect that no provider deduplicates.
func (to endpoints) checkout(issue steps.Step[Operation, steps.Receipt]) func(*saga.Run, Operation) (steps.Receipt, error) {
	post := func(ctx context.Context, kind string, sale keys.Key, wireKey string) (string, error) {
		var answer struct{ ID string }
		err := exchange(ctx, http.MethodPost, to.Shop+shopRoute(kind, sale), wireKey, label{Key: sale, Kind: kind}.encode(), &answer)
		return answer.ID, err
	}
	pay := saga.Step[keys.Key, string]{
		Name: charge, Retry: retry, Timeout: timeout,
		Do: func(ctx context.Context, call *saga.Call, sale keys.Key) (string, error) {
			return post(ctx, charge, sale, call.Key.Header(""))
		},
		Undo: func(ctx context.Context, call *saga.Call, sale keys.Key, _ string) error {
			_, err := post(ctx, refund, sale, call.Key.Header(""))
			return err
		},
	}
	mail := saga.Step[keys.Key, string]{
		Name: email, Retry: saga.Retry{Attempts: 1}, Timeout: timeout,
		Do: func(ctx context.Context, _ *saga.Call, sale keys.Key) (string, error) {
			// A new key each time is as good as none.
			return post(ctx, email, sale, rand.Text())
		},
	}
	return func(r *saga.Run, op Operation) (receipt steps.Receipt, err error) {
		if _, err = pay.Call(r, r.Key()); err != nil {
			return receipt, err
		}
		if receipt, err = issue.Call(r, op); err != nil {
			return receipt, err
		}
		_, err = mail.Call(r, r.Key())
		return receipt, err
	}
}

func shopRoute(kind string, sale keys.Key) string { return "/" + kind + "/" + sale.String() }
