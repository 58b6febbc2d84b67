package steps_test

import (
	"fmt"
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
)

func TestTheAuditShowsANoteInForceWhoseInvoiceIsNot(t *testing.T) {
	for reuse, want := range map[bool][]string{
		false: {"1 pedido-1 unexplained", "2 pedido-1~v2 annulled"},
		true:  {"1 pedido-1~v2 unexplained"},
	} {
		t.Run(fmt.Sprint("one number ", reuse), func(t *testing.T) {
			onEveryStore(t, func(t *testing.T, s *shop) {
				s.withVerdicts(nil)
				s.invoices.ReuseRejected = reuse
				s.open().judged(order{ID: "1"}, steps.Accepted)
				require.NoError(t, s.refund(refundOf("1", 1, "30")))
				s.report(keys.Order("1"), steps.Rejected)
				s.judged(order{ID: "1", Version: 2}, steps.Accepted)
				s.result(start(s, s.annul, annulment("1")))
				assert.Equal(t, want, s.audit("invoices"))
				assert.Equal(t, "1 devolucion-1-1 unexplained", s.audit("notes")[0])

				s.report(keys.Return("1", 1), steps.Rejected)
				assert.NotContains(t, fmt.Sprint(s.audit("invoices"), s.audit("notes")), "unexplained")
			})
		})
	}
}

func TestTheNextAnnulmentCreditsWhatALateRejectionHasFreed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withVerdicts(nil)
		s.open().judged(order{ID: "1"}, steps.Accepted)
		amounts := []string{"30", "20"}
		for i, amount := range amounts {
			require.NoError(t, s.refund(refundOf("1", i+1, amount)))
		}
		a := annulment("1")
		s.result(start(s, s.annul, a))
		for i, amount := range amounts {
			s.report(keys.Return("1", i+1), steps.Rejected)
			assert.Equal(t, []string{"1 pedido-1 unexplained"}, s.audit("invoices"))

			a.Version = i + 2
			assert.Equal(t, steps.Annulled, s.result(start(s, s.annul, a)).Status)
			assert.Equal(t, amount, s.entry(keys.Annul("invoices:1").Child(fmt.Sprint(i+2))).Total.String())
			assert.Equal(t, []string{"1 pedido-1 annulled"}, s.audit("invoices"))
		}
	})
}

func TestAReferenceThatContradictsItselfIsRefused(t *testing.T) {
	s := inMemory(t)
	sim := s.withHacienda(providertest.HaciendaConfig{})
	one, two := s.open().sold("1"), s.sold("2")
	for i, ref := range []steps.Reference{
		{Key: one.Key, Number: two.Number},
		{Key: one.Key, Clave: two.Clave},
		{Key: one.Key, Series: "notes", Number: one.Number},
		{Clave: one.Clave, Number: two.Number},
	} {
		note := refundOf("1", i+1, "10")
		note.Credit.Invoice = ref
		assert.ErrorIs(t, s.refund(note), steps.ErrReference)
		_, err := s.annul.Run(s.ctx, s.engine, steps.Annulment{Of: ref, Reason: "returned", Version: i + 1})
		assert.ErrorIs(t, err, steps.ErrReference)
	}
	assert.Len(t, sim.Documents(), 2)

	whole := steps.Reference{Key: one.Key, Series: "invoices", Number: one.Number, Clave: one.Clave, ID: one.ID}
	assert.Equal(t, steps.Annulled, s.result(start(s, s.annul, steps.Annulment{Of: whole, Reason: "returned", Version: 9})).Status)
}

func TestTheAuditsRemedyForTwoNotesNeedsNoAnnulCall(t *testing.T) {
	s := inMemory(t)
	s.withVerdicts(nil)
	s.provider.VerdictKinds = []steps.Kind{steps.KindCreditNote}
	s.open().sold("1")
	note := refundOf("1", 1, "30")
	for i, status := range []steps.Status{steps.Rejected, steps.Accepted} {
		note.Credit.Key = keys.Return("1", 1).Revision(i + 1)
		start(s, s.credit, note)
		s.reaches(note.Credit.Key, steps.Sent)
		s.report(note.Credit.Key, status)
	}
	s.report(keys.Return("1", 1), steps.Accepted)
	for line, err := range s.ledger.Audit(s.ctx, steps.Book{Series: "notes"}, 0) {
		require.NoError(t, err)
		assert.Contains(t, line.Reason, "Report it as rejected")
	}
	s.report(note.Credit.Key, steps.Rejected)
	assert.Equal(t, []string{"1 devolucion-1-1 accepted", "2 devolucion-1-1~v2 rejected"}, s.audit("notes"))
}

func TestTheRemedyForRepeatingAnImportedNumberIsASeed(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", nil)
	old := steps.Reference{Key: keys.Order("old"), Series: "invoices", Number: "1"}
	require.NoError(t, s.open().ledger.Import(s.ctx, old, hundred, decimal.Zero))
	_, err := s.sell(order{ID: "1"})
	require.ErrorContains(t, err, "Ledger.Seed, cancel this run and issue a revision")

	require.NoError(t, s.ledger.Seed(s.ctx, s.invoices, 0, 5))
	require.NoError(t, s.engine.Cancel(s.ctx, "issue", keys.Order("1"), rigtest.Operator))
	require.ErrorIs(t, second(s.sell(order{ID: "1"})), saga.ErrCancelled)
	assert.Equal(t, "6", s.result(start(s, s.issue, order{ID: "1", Version: 2})).Number)
	assert.Equal(t, []string{"1 pedido-1 void", "2-5 seeded", "6 pedido-1~v2 sent"}, s.audit("invoices"))
}
