package steps_test

import (
	"context"
	"fmt"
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

func TestANoteOrAnnulmentThatComesEarlyWaitsForItsInvoice(t *testing.T) {
	references := map[string]steps.Reference{
		"key": ofOrder("1"), "number": {Number: "F1"}, "series": {Series: "invoices", Number: "F1"}, "clave": {Clave: "clave-F1"},
	}
	for name, ref := range references {
		for _, annulling := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", annulling), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					s := newShop(t, memory.New())
					s.withOffice("office", func(r steps.Request) (steps.Receipt, error) { return steps.Receipt{Clave: "clave-" + r.Number}, nil })
					s.invoices.Format = func(n steps.Number) string { return fmt.Sprint("F", n.Counter) }
					s.ctx = t.Context()
					s.issue, s.annul = steps.Issue(order.key, s.orders()).Saga("issue"), steps.Annul(s.annulments()).Saga("annul")
					credit := steps.CreditNote(func(steps.Annulment) steps.Credit {
						return steps.Credit{Key: keys.Return("1", 1), Invoice: ref, Amount: hundred}
					}, s.annulments()).Saga("credit")
					s.engine = rigtest.Must(saga.New(saga.Config{Store: s.store, Poll: time.Hour}, s.issue, s.annul, credit))
					s.ledger = steps.NewLedger(s.engine)
					go s.engine.Work(s.ctx)
					defer func() { require.NoError(t, s.engine.Stop(context.Background())) }()

					early := start(s, map[bool]*saga.Saga[steps.Annulment, steps.Receipt]{false: credit, true: s.annul}[annulling], steps.Annulment{Of: ref, Reason: "returned"})
					time.Sleep(40 * 24 * time.Hour)
					_, _ = s.sell(order{ID: "1"}) // an annulment may void it first
					synctest.Wait()
					assert.Contains(t, []steps.Status{steps.Annulled, steps.Void}, s.entry(keys.Order("1")).Status, "it is woken, and does not poll")
					s.result(early)
				})
			})
		}
	}
}

func TestANoteWaitsForTheRevisionOfARejectedInvoice(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		s.open()
		notes := map[string]*saga.Handle[steps.Receipt]{}
		for _, id := range []string{"revised", "given up"} {
			require.ErrorIs(t, second(s.sell(order{ID: id, Note: "bad"})), saga.ErrRejected)
			notes[id] = start(s, s.credit, refundOf(id, 1, "10"))
			s.waits("credit", keys.Return(id, 1), "revision_awaited")
		}
		revision := s.result(start(s, s.issue, order{ID: "revised", Version: 2}))
		assert.Equal(t, revision.Key, s.entry(s.result(notes["revised"]).Key).Refers.Key)
		s.result(start(s, s.annul, annulment("given up")))
		assert.ErrorIs(t, second(notes["given up"].Wait(s.ctx)), steps.ErrStatus)
	})
}

func noteOf(n int, amount int64, invoice steps.Reference) steps.Document {
	return steps.Document{Key: keys.Return("1", n), Kind: steps.KindCreditNote, Refers: invoice, Total: decimal.NewFromInt(amount), Body: []byte("{}")}
}

func TestANoteCountsAgainstItsInvoiceHoweverItIsSent(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		o := s.withOffice("office", func(r steps.Request) (steps.Receipt, error) {
			if r.Key == keys.Return("1", 2) {
				return steps.Receipt{}, saga.Reject("refused", nil)
			}
			return steps.Receipt{}, nil
		})
		submit, again := steps.Submit(s.provider).Saga("submit"), steps.Submit(s.provider).Saga("again")
		asIssue := steps.Issue(func(d steps.Document) keys.Key { return d.Key }, steps.Template[steps.Document]{
			Provider: s.provider, Series: steps.Series{Name: "other"},
			Render: func(_ *saga.Run, in steps.Document, doc *steps.Document) error { *doc = in; return nil },
		}).Saga("as-issue")
		s.open(submit, again, asIssue)
		byKey, byNumber := ofOrder("1"), steps.Reference{Series: "invoices", Number: "1"}

		early := start(s, submit, noteOf(1, 30, byNumber))
		s.waits("submit", keys.Return("1", 1), "entry_awaited")
		s.sold("1")
		s.result(early)
		s.result(start(s, again, noteOf(1, 30, byNumber)))
		assert.ErrorIs(t, second(submit.Run(s.ctx, s.engine, noteOf(2, 70, byKey))), saga.ErrRejected)
		s.result(start(s, asIssue, noteOf(3, 30, byKey)))

		assert.ErrorIs(t, second(submit.Run(s.ctx, s.engine, noteOf(4, 41, byKey))), steps.ErrOverCredit)
		assert.ErrorIs(t, second(asIssue.Run(s.ctx, s.engine, noteOf(5, 41, byNumber))), steps.ErrOverCredit)
		assert.ErrorIs(t, s.refund(refundOf("1", 6, "41")), steps.ErrOverCredit)
		assert.ErrorContains(t, second(submit.Run(s.ctx, s.engine, noteOf(7, 0, byNumber))), "needs a Total")
		assert.Len(t, o.requests(), 4)

		s.result(start(s, s.annul, annulment("1")))
		assert.Contains(t, string(o.requests()[4].Body), `"total":"40"`)
		s.result(start(s, submit, noteOf(8, 0, steps.Reference{Number: "from before Folio"})))
	})
}

func TestANoteOnAnInvoiceWithNoTotalCountsOnceThatIsKnown(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", nil)
	submit := steps.Submit(s.provider).Saga("submit")
	s.result(start(s.open(submit), submit, steps.Document{Key: keys.Order("1"), Body: []byte("{}")}))
	s.result(start(s, submit, noteOf(1, 60, ofOrder("1"))))
	assert.Equal(t, steps.Sent, s.entry(keys.Order("1")).Status)
	assert.ErrorContains(t, second(s.annul.Run(s.ctx, s.engine, annulment("1"))), "its total is not known")
	rest := refundOf("1", 2, "41")
	rest.Credit.InvoiceTotal = hundred
	assert.ErrorIs(t, s.refund(rest), steps.ErrOverCredit)
}

func TestRenderCannotChangeWhatANoteHasReserved(t *testing.T) {
	s := inMemory(t)
	o := s.withOffice("office", nil)
	s.write = func(r *saga.Run, note string, doc *steps.Document) error {
		doc.Total = hundred
		return writeJSON(r, note, doc)
	}
	s.open().sold("1")
	assert.ErrorIs(t, s.refund(refundOf("1", 1, "10")), steps.ErrInvalid)
	assert.Len(t, o.requests(), 1)
	assert.Empty(t, s.entry(keys.Order("1")).Credits)
}

func TestANoteWithoutRefersCountsAgainstTheOrderThatItsKeyNames(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", nil)
	submit := steps.Submit(s.provider).Saga("submit")
	s.open(submit).sold("1")
	s.result(start(s, submit, noteOf(1, 60, steps.Reference{})))
	assert.ErrorIs(t, second(submit.Run(s.ctx, s.engine, noteOf(2, 41, steps.Reference{}))), steps.ErrOverCredit)
	assert.ErrorContains(t, second(submit.Run(s.ctx, s.engine, noteOf(3, 0, steps.Reference{}))), "needs a Total")
	require.NoError(t, s.refund(refundOf("1", 4, "40")))
}

func TestNothingIsCreditedOnTopOfANoteThatCouldNotBeCounted(t *testing.T) {
	for name, note := range map[string]steps.Document{
		"no Total":  noteOf(1, 0, steps.Reference{Series: "invoices", Number: "1"}),
		"no Refers": noteOf(1, 60, steps.Reference{}),
	} {
		t.Run(name, func(t *testing.T) {
			s := inMemory(t)
			o := s.withOffice("office", nil)
			submit := steps.Submit(s.provider).Saga("submit")
			s.result(start(s.open(submit), submit, note))
			s.result(start(s, submit, noteOf(2, 0, steps.Reference{Series: "another", Number: "2"})))
			s.sold("1")
			assert.ErrorContains(t, s.refund(refundOf("1", 3, "100")), "the note devolucion-1-1 was sent without")
			assert.ErrorIs(t, second(s.annul.Run(s.ctx, s.engine, annulment("1"))), steps.ErrStatus)
			assert.Len(t, o.requests(), 3)

			s.sold("2")
			s.result(start(s, s.annul, annulment("2")))
		})
	}
}
