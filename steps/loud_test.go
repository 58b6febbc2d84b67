package steps_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/stores/memory"
)

// within makes a step part of a saga of the application's own.
func within[In any](name string, key func(In) keys.Key, step steps.Step[In, steps.Receipt]) *saga.Saga[In, steps.Receipt] {
	return saga.Define(name, key, step.Call)
}

func TestWhatHasBeenSentReplaysWhateverCheckNowSays(t *testing.T) {
	s := inMemory(t)
	o := s.withOffice("office", nil)
	var closed atomic.Bool
	check := func() error {
		if closed.Load() {
			return errors.New("the period is closed")
		}
		return nil
	}
	orders, notes := s.orders(), s.annulments()
	orders.Check, notes.Check = func(order) error { return check() }, func(steps.Annulment) error { return check() }
	issue, annul := steps.Issue(order.key, orders), steps.Annul(notes)
	credit := steps.CreditNote(func(a steps.Annulment) steps.Credit {
		return steps.Credit{Key: a.Of.Key.Child("note"), Invoice: a.Of, Amount: decimal.NewFromInt(10)}
	}, notes)
	issues := []*saga.Saga[order, steps.Receipt]{issue.Saga("a"), within("b", order.key, issue)}
	later := [][]*saga.Saga[steps.Annulment, steps.Receipt]{
		{credit.Saga("c"), within("d", steps.Annulment.Key, credit)}, {annul.Saga("e"), within("f", steps.Annulment.Key, annul)},
	}
	s.open(issues[0], issues[1], later[0][0], later[0][1], later[1][0], later[1][1])
	s.result(start(s, issues[0], order{ID: "1"}))
	s.sold("2")
	for _, sagas := range later {
		s.result(start(s, sagas[0], annulment("1")))
	}

	closed.Store(true)
	for i := range 2 {
		s.result(start(s, issues[i], order{ID: "1"}))
		assert.ErrorIs(t, second(issues[i].Run(s.ctx, s.engine, order{ID: "3"})), steps.ErrInvalid)
		for _, sagas := range later {
			s.result(start(s, sagas[i], annulment("1")))
			assert.ErrorIs(t, second(sagas[i].Run(s.ctx, s.engine, annulment("2"))), steps.ErrInvalid)
		}
	}
	assert.Len(t, o.requests(), 4)
}

func TestRenderCanAskToBeCalledLater(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, back := newShop(t, memory.New()), time.Now().Add(time.Minute)
		s.withOffice("office", nil)
		s.write = func(r *saga.Run, note string, doc *steps.Document) error {
			if time.Now().Before(back) {
				return fmt.Errorf("prices: %w", saga.Later(0, errors.New("restarting")))
			}
			return writeJSON(r, note, doc)
		}
		openSlowly(t, s)
		assert.Equal(t, "1", s.sold("1").Number)
	})
}

func TestAParkThatAStepRaisesCannotBeSwallowed(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", nil)
	rendering, preparing := s.orders(), s.orders()
	rendering.Render = func(*saga.Run, order, *steps.Document) error { return saga.Park("no_certificate", nil) }
	preparing.Prepare = func(*saga.Run, keys.Key) error { return errors.New("no certificate") }
	calls := map[string]func(r *saga.Run, id string){
		"render":  func(r *saga.Run, id string) { _, _ = steps.Issue(order.key, rendering).Call(r, order{ID: id}) },
		"prepare": func(r *saga.Run, id string) { _, _ = steps.Issue(order.key, preparing).Call(r, order{ID: id}) },
		"wrong":   func(r *saga.Run, _ string) { _, _ = steps.Submit(steps.Provider{}).Call(r, steps.Document{}) },
		"number": func(r *saga.Run, _ string) {
			n, _ := steps.AssignNumber(s.invoices).Call(r, r.Key())
			_, _ = steps.Submit(s.provider).Call(r, steps.Document{Key: r.Key().Child("other"), Number: n, Body: []byte("{}")})
		},
	}
	sale := saga.Define("sale", keys.Order, func(r *saga.Run, id string) (string, error) {
		calls[id](r, id)
		return saga.Step[string, string]{Name: "ship", Do: func(context.Context, *saga.Call, string) (string, error) {
			t.Errorf("%s: it was shipped with no invoice", id)
			return "", nil
		}}.Call(r, id)
	})
	s.open(sale)
	for id := range calls {
		assert.ErrorIs(t, second(sale.Run(s.ctx, s.engine, id)), saga.ErrParked, id)
	}
}

func TestBytesMadeForOneProviderGoToNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		failure error
		code    string
	}{"unsent": {saga.Park("down", nil), "down"}, "unknown": {errors.New("lost"), "outcome_unknown"}} {
		t.Run(name, func(t *testing.T) {
			s := inMemory(t)
			s.withOffice("first", func(steps.Request) (steps.Receipt, error) { return steps.Receipt{}, c.failure })
			assertParked(t, second(s.open().sell(order{ID: "1"})), c.code)
			s.stop()

			other := s.withOffice("second", nil)
			s.provider.Find = func(context.Context, steps.Request) (steps.Receipt, error) {
				t.Error("the second provider was shown the document")
				return steps.Receipt{}, nil
			}
			s.open().retry("issue", keys.Order("1"))
			assertParked(t, second(s.sell(order{ID: "1"})), "provider_changed")
			assert.Empty(t, other.requests())
			assert.Equal(t, "first", s.entry(keys.Order("1")).Provider)
			s.stop()

			s.withOffice("first", nil)
			s.open().retry("issue", keys.Order("1"))
			s.sold("1")
		})
	}
}

func TestAnAnnulCallGoesOnlyWhereItsDocumentIs(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", nil)
	s.provider.Annul = func(context.Context, steps.Request) (steps.Receipt, error) {
		return steps.Receipt{}, saga.Park("down", nil)
	}
	s.open().sold("1")
	assertParked(t, second(s.annul.Run(s.ctx, s.engine, annulment("1"))), "down")
	s.stop()

	s.provider.Destination = func(steps.Request) steps.Destination { return steps.Destination{Endpoint: "another account"} }
	s.provider.Annul = s.provider.Send
	s.open().retry("annul", annulment("1").Key())
	assertParked(t, second(s.annul.Run(s.ctx, s.engine, annulment("1"))), "provider_changed")
}

func TestAnotherNumberOrClaveInAReceiptIsNeverDropped(t *testing.T) {
	for code, theirs := range map[string]steps.Receipt{"number_mismatch": {Number: "77"}, "clave_mismatch": {Clave: "other"}} {
		t.Run(code, func(t *testing.T) {
			s := inMemory(t)
			s.withOffice("office", func(r steps.Request) (steps.Receipt, error) {
				switch r.Key {
				case keys.Order("replied"):
					return theirs, nil
				case keys.Order("padded"):
					return steps.Receipt{Number: "000" + r.Number, Clave: strings.ToUpper(r.Clave)}, nil
				}
				return steps.Receipt{}, errors.New("lost")
			})
			s.provider.Find = func(context.Context, steps.Request) (steps.Receipt, error) { return theirs, nil }
			s.write = func(r *saga.Run, note string, doc *steps.Document) error {
				doc.Clave = "clave-" + doc.Number.Text
				return writeJSON(r, note, doc)
			}
			s.open().sold("padded")
			assert.ErrorIs(t, second(s.sell(order{ID: "found"})), steps.ErrForeign)

			key := keys.Order("replied")
			assertParked(t, second(s.sell(order{ID: "replied"})), code)
			assert.Equal(t, steps.Unknown, s.entry(key).Status)
			s.settle("issue", key, code, string(rigtest.Must(json.Marshal(theirs))))
			assertParked(t, second(s.sell(order{ID: "replied"})), code)
			heldAs := steps.Reference{Number: theirs.Number, Clave: theirs.Clave}
			assert.Equal(t, heldAs, s.entry(key).HeldAs)
			s.retry("issue", key)
			receipt := s.sold("replied")
			assert.Equal(t, []any{"3", heldAs}, []any{receipt.Number, receipt.HeldAs})
		})
	}
}

func TestAMissInTheLedgerIsNoAnswerToALookUp(t *testing.T) {
	s := inMemory(t)
	o := s.withOffice("office", func(steps.Request) (steps.Receipt, error) {
		return steps.Receipt{}, &saga.Error{Kind: saga.KindDuplicate, Code: "exists"}
	})
	s.provider.Timeout = 50 * time.Millisecond
	s.provider.Find = func(ctx context.Context, _ steps.Request) (steps.Receipt, error) {
		return steps.Receipt{}, second(s.ledger.Evidence(ctx, keys.Order("another")))
	}
	assert.ErrorIs(t, second(s.open().sell(order{ID: "1"})), saga.ErrParked)
	assert.LessOrEqual(t, len(o.requests()), 1)
}

// survives passes a value, and its type's zero, through a saga and a step.
func survives[T any](t *testing.T, value T) {
	t.Helper()
	for _, v := range []T{value, *new(T)} {
		echo := saga.Define("echo", func(T) keys.Key { return keys.Order("1") }, saga.Step[T, T]{
			Name: "echo", Do: func(_ context.Context, _ *saga.Call, in T) (T, error) { return in, nil },
		}.Call)
		got, err := echo.Run(rigtest.Context(t), rigtest.Engine(t, saga.Config{}, echo), v)
		if assert.NoError(t, err, "%T", v) {
			assert.JSONEq(t, string(rigtest.Must(json.Marshal(v))), string(rigtest.Must(json.Marshal(got))))
		}
	}
}

func TestThePublicTypesCanBeAStepsInputAndResult(t *testing.T) {
	s := inMemory(t)
	var tries atomic.Int32
	o := s.withOffice("office", func(steps.Request) (steps.Receipt, error) {
		if tries.Add(1) == 1 {
			return steps.Receipt{}, errors.New("lost")
		}
		return steps.Receipt{Reply: "ok", Verdict: steps.Verdict{Status: steps.Accepted, Answer: []byte("fine")}}, nil
	})
	receipt := s.open().sold("1")
	require.NoError(t, s.refund(refundOf("1", 1, "10")))
	entry := s.entry(receipt.Key)

	survives(t, receipt)
	survives(t, entry)
	survives(t, rigtest.Must(s.ledger.Evidence(s.ctx, receipt.Key)))
	survives(t, entry.Credits[0])
	survives(t, steps.Line{Entry: entry, Through: 1})
	survives(t, rigtest.Must(s.ledger.Books(s.ctx))[0])
	survives(t, o.requests()[2])
	survives(t, s.provider.Destination(o.requests()[2]))
	survives(t, noteOf(1, 10, s.entry(keys.Return("1", 1)).Refers))
	survives(t, steps.Number{Key: receipt.Key, Series: "invoices", Counter: 1, At: entry.At})
	survives(t, refundOf("1", 1, "10").Credit)
	survives(t, annulment("1"))
	survives(t, steps.Answer{To: steps.Reference{ID: "7"}, Stage: "AB"})
}

func TestAProvidersCheckHasNoSayOverADocumentThatWasSent(t *testing.T) {
	s := inMemory(t)
	o := s.withOffice("office", nil)
	first := steps.Submit(s.provider).Saga("first")
	s.provider.Check = func(steps.Request) error { return errors.New("a stricter rule") }
	again := steps.Submit(s.provider).Saga("again")
	doc := steps.Document{Key: keys.Order("1"), Body: []byte("{}")}
	receipt := s.result(start(s.open(first, again), first, doc))
	assert.Equal(t, receipt, s.result(start(s, again, doc)))
	doc.Key = keys.Order("2")
	assert.ErrorIs(t, second(again.Run(s.ctx, s.engine, doc)), steps.ErrInvalid)
	assert.Len(t, o.requests(), 1)
}
