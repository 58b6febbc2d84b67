package steps_test

import (
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
)

func (s *shop) refund(r refund) error {
	_, err := s.credit.Run(s.ctx, s.engine, r)
	return err
}

func TestNotesAtOnceNeverExceedTheirInvoice(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		other := *s
		processes := []*shop{s.open(), other.open()}
		s.sold("1")

		together(8, func(i int) {
			if err := processes[i%2].refund(refundOf("1", i+1, "30")); err != nil {
				assert.ErrorIs(t, err, steps.ErrOverCredit)
			}
		})
		assert.Len(t, sim.Documents(), 4)
		assert.Len(t, s.audit("notes"), 3, "a refused note takes no number")
		assert.Len(t, s.entry(keys.Order("1")).Credits, 3)
	})
}

func TestAmountsAreExactAndAReplayCountsOnce(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		s.open().sold("1")
		for _, amount := range []string{"99.70", "99.7"} {
			require.NoError(t, s.refund(refundOf("1", 1, amount)))
		}
		require.NoError(t, s.refund(refundOf("1", 2, "0.1")))
		assert.ErrorIs(t, s.refund(refundOf("1", 3, "0.20000000000000000001")), steps.ErrOverCredit)
		assert.Equal(t, steps.Sent, s.entry(keys.Order("1")).Status)
		require.NoError(t, s.refund(refundOf("1", 4, "0.2")))
		assert.Equal(t, steps.Annulled, s.entry(keys.Order("1")).Status)

		for _, amount := range []string{"0", "-1", "1e9999", "1e-9999"} {
			assert.ErrorIs(t, s.refund(refundOf("1", 5, amount)), steps.ErrInvalid)
		}
	})
}

func TestARejectedNoteFreesItsShareAndAnUnknownOneDoesNot(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{})
		s.provider.Find = nil
		s.open().sold("1")

		note := refundOf("1", 1, "60")
		note.Note = "bad"
		assert.ErrorIs(t, s.refund(note), saga.ErrRejected)
		note.Credit.Key, note.Note = note.Credit.Key.Revision(2), "fraud"
		assert.ErrorIs(t, s.refund(note), steps.ErrVerdict)
		assert.Empty(t, s.entry(keys.Order("1")).Credits)

		sim.SetFaults(always(providertest.Fault{LoseRequest: true}))
		assertParked(t, s.refund(refundOf("1", 2, "60")), "outcome_unknown")
		sim.SetFaults(nil)
		assert.ErrorIs(t, s.refund(refundOf("1", 3, "60")), steps.ErrOverCredit)
		assert.Equal(t, []string{"1 devolucion-1-1~v2 rejected", "2 devolucion-1-2 unknown"}, s.audit("notes"))
	})
}

func TestANoteWithBadCredentialsKeepsItsNumberAndShare(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		s.provider.Retry.Initial, s.provider.Retry.Max = time.Hour, time.Hour // so that it stays parked
		s.open().sold("1")
		sim.Revoke("key-1")
		assert.ErrorIs(t, s.refund(refundOf("1", 1, "60")), saga.ErrParked)
		assert.ErrorIs(t, s.refund(refundOf("1", 2, "60")), steps.ErrOverCredit)

		sim.Restore("key-1")
		require.NoError(t, s.engine.Retry(s.ctx, "credit", keys.Return("1", 1), rigtest.Operator))
		require.NoError(t, s.refund(refundOf("1", 1, "60")))
		assert.Equal(t, []string{"1 devolucion-1-1 sent"}, s.audit("notes"))
	})
}

func TestACancelledNoteFreesItsShare(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		s.provider.Retry.Initial, s.provider.Retry.Max = time.Hour, time.Hour // so that it stays parked
		s.open().sold("1")
		sim.Revoke("key-1")
		assert.ErrorIs(t, s.refund(refundOf("1", 1, "60")), saga.ErrParked)
		require.NoError(t, s.engine.Cancel(s.ctx, "credit", keys.Return("1", 1), rigtest.Operator))
		s.reaches(keys.Return("1", 1), steps.Void)
		assert.Empty(t, s.entry(keys.Order("1")).Credits)
	})
}

func TestAnInvoiceFromBeforeFolioCanBeCredited(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{})
		old := steps.Reference{Key: keys.Order("7"), Number: "A-7", Clave: "50601011600310112345600100001010000000007199999999"}
		byClave := func(n int, amount string) refund {
			r := refundOf("7", n, amount)
			r.Credit.Invoice = steps.Reference{Clave: old.Clave}
			return r
		}
		early := start(s.open(), s.credit, byClave(2, "30"))
		s.waits("credit", keys.Return("7", 2), "entry_awaited")

		for range 2 {
			require.NoError(t, s.ledger.Import(s.ctx, old, hundred, decimal.NewFromInt(50)))
		}
		assert.ErrorIs(t, s.ledger.Import(s.ctx, old, hundred, decimal.NewFromInt(60)), saga.ErrConflict)
		twin := old
		twin.Key = keys.Order("seven")
		assert.ErrorIs(t, s.ledger.Import(s.ctx, twin, hundred, decimal.Zero), saga.ErrConflict)
		assert.ErrorIs(t, s.ledger.Import(s.ctx, old, hundred.Add(hundred), decimal.Zero), saga.ErrConflict)

		s.result(early)
		assert.Contains(t, string(sim.Documents()[0].Body), old.Clave)
		assert.ErrorIs(t, s.refund(refundOf("7", 3, "30")), steps.ErrOverCredit)
		_, err := s.sell(order{ID: "7"})
		assert.ErrorIs(t, err, steps.ErrStatus)
		assert.Empty(t, s.audit("invoices"))
	})
}

func TestAnInvoiceSentWithoutATotalTakesOneFromItsFirstNote(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		send := steps.Submit(s.provider).Saga("send")
		s.result(start(s.open(send), send, steps.Document{Key: keys.Order("1"), Body: []byte(`{}`)}))
		with := func(n int, total int64) refund {
			r := refundOf("1", n, "60")
			r.Credit.InvoiceTotal = decimal.NewFromInt(total)
			return r
		}
		assert.ErrorContains(t, s.refund(with(1, 0)), "InvoiceTotal")
		assert.NoError(t, s.refund(with(2, 100)))
		assert.ErrorContains(t, s.refund(with(3, 200)), "is 100, and not 200")
		assert.ErrorIs(t, s.refund(with(4, 0)), steps.ErrOverCredit)
	})
}

func TestANoteSeeksTheVerdictThatNoRunWaitsFor(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withHacienda(providertest.HaciendaConfig{PendingPolls: 2})
		assign, submit := steps.AssignNumber(s.invoices), steps.Submit(s.provider)
		hasty := saga.Define("hasty", order.key, func(r *saga.Run, o order) (receipt steps.Receipt, err error) {
			doc := steps.Document{Key: r.Key(), Total: hundred}
			if doc.Number, err = assign.Call(r, r.Key()); err == nil {
				err = writeComprobante(r, o.Note, &doc)
			}
			if err != nil {
				return receipt, err
			}
			return submit.Call(r, doc)
		})
		assert.Equal(t, steps.Sent, s.result(start(s.open(hasty), hasty, order{ID: "1"})).Status)
		require.NoError(t, s.refund(refundOf("1", 1, "10")))
		assert.Equal(t, []string{"1 pedido-1 accepted"}, s.audit("invoices"))
	})
}

func TestOnlyAnInvoiceCanBeCredited(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		s.open().sold("1")
		require.NoError(t, s.refund(refundOf("1", 1, "10")))

		note := refundOf("1", 2, "5")
		note.Credit.Invoice = steps.Reference{Number: "1"}
		require.NoError(t, s.refund(note), "the first note has that number too")
		note.Credit.Key, note.Credit.Invoice = keys.Return("1", 3), steps.Reference{Key: keys.Return("1", 1)}
		assert.ErrorIs(t, s.refund(note), steps.ErrStatus)
		note.Credit.Key, note.Credit.Invoice = keys.Order("1"), ofOrder("1")
		assert.ErrorContains(t, s.refund(note), "a key of its own")
	})
}

func TestANoteIsNotSentOnceItsInvoiceHasBeenRejected(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withEConnect(providertest.EConnectConfig{}, true)
		hook(s.open(), sim)
		sent := s.sold("1")
		sim.Inject(providertest.Fault{Reply: rigtest.Page(404)})
		assertParked(t, s.refund(refundOf("1", 1, "60")), "route_refused")

		late := steps.Verdict{Status: steps.Rejected, At: time.Now().Add(time.Hour)}
		require.NoError(t, steps.Report(s.ctx, s.engine, "econnect", sent.ID, late))
		require.NoError(t, s.engine.Retry(s.ctx, "credit", keys.Return("1", 1), rigtest.Operator))
		assert.ErrorIs(t, s.refund(refundOf("1", 1, "60")), steps.ErrStatus)
		assert.Len(t, sim.Documents(), 1)
		assert.Equal(t, []string{"1 devolucion-1-1 rejected"}, s.audit("notes"))
	})
}

func TestAnImportedInvoiceIsFoundByItsSeriesAndNumber(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		s.open().sold("1")
		old := steps.Reference{Key: keys.Order("old"), Series: "A", Number: "1"}
		require.NoError(t, s.ledger.Import(s.ctx, old, hundred, decimal.Zero))

		note := refundOf("old", 1, "10")
		note.Credit.Invoice = steps.Reference{Series: "A", Number: "1"}
		require.NoError(t, s.refund(note))
		refers := s.entry(note.Credit.Key).Refers
		assert.Equal(t, old.Key, refers.Key)
		assert.Equal(t, "A", refers.Series)
	})
}
