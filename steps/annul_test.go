package steps_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/econnect"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

// annulEveryWay asks for one annulment many times at once, each with its own
// reason, by every name that the document has.
func annulEveryWay(s *shop, sent steps.Receipt) {
	names := []steps.Reference{{Key: sent.Key}, {Series: "invoices", Number: sent.Number}}
	if sent.Clave != "" {
		names = append(names, steps.Reference{Clave: sent.Clave})
	}
	together(6, func(i int) {
		receipt, err := s.annul.Run(s.ctx, s.engine, steps.Annulment{Of: names[i%len(names)], Reason: fmt.Sprint("reason ", i)})
		assert.NoError(s.t, err)
		assert.Equal(s.t, steps.Annulled, receipt.Status)
		assert.Equal(s.t, sent.Key, receipt.Key)
	})
	assert.Equal(s.t, []string{"1 pedido-1 annulled"}, s.audit("invoices"))
	assert.Contains(s.t, s.entry(sent.Key).Reason, "reason ")
}

func TestTheProvidersAnnulIsCalledOnceFromAnywhere(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		sent := s.open().sold("1")
		sim.Inject(providertest.Fault{LoseReply: true})
		annulEveryWay(s, sent)

		held := sim.Documents()
		require.Equal(t, []providertest.Kind{providertest.Invoice, providertest.Annulment}, kinds(held))
		assert.Equal(t, "anular-invoices:1", held[1].Key)
		assert.ErrorIs(t, s.refund(refundOf("1", 1, "1")), steps.ErrOverCredit)
	})
}

func TestWithoutAnAnnulCallOneCreditNoteAnnuls(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{PendingPolls: 1})
		sent := s.open().sold("1")
		annulEveryWay(s, sent)
		assert.Equal(t, []string{"1 anular-" + sent.Clave + " accepted"}, s.audit("notes"))
		assert.Len(t, sim.Documents(), 2)
	})
}

func TestAnnulWaitsForPendingNotesAndCreditsTheRemainder(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim, gate := s.withAster(), providertest.NewGate()
		s.open().sold("1")
		sim.Inject(providertest.Fault{StallBefore: gate})
		start(s, s.credit, refundOf("1", 1, "30.25"))
		require.NoError(t, gate.Wait(s.ctx))

		handle := start(s, s.annul, annulment("1"))
		s.waits("annul", annulment("1").Key(), "credit_pending")
		gate.Release()
		assert.Equal(t, steps.Annulled, s.result(handle).Status)
		held := sim.Documents()
		require.Equal(t, []providertest.Kind{providertest.Invoice, providertest.CreditNote, providertest.CreditNote}, kinds(held))
		assert.Contains(t, string(held[2].Body), `"total":"69.75"`)
	})
}

func TestAnAnnulThatTheProviderRefusesCanBeMadeByCredit(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		template := s.annulments()
		template.Render = nil
		callOnly := steps.Annul(template).Saga("call only")
		s.open(callOnly).sold("1")

		sim.Inject(providertest.Fault{Reply: rigtest.Reply(422, `{"code":"window_closed"}`)})
		a := annulment("1")
		_, err := s.annul.Run(s.ctx, s.engine, a)
		assert.ErrorIs(t, err, saga.ErrRejected)
		assert.Equal(t, steps.Sent, s.entry(keys.Order("1")).Status)

		a.ByCredit, a.Version = true, 2
		_, err = callOnly.Run(s.ctx, s.engine, a)
		assert.ErrorContains(t, err, "no Render for a credit note")
		assert.Equal(t, steps.Annulled, s.result(start(s, s.annul, a)).Status)
		assert.Equal(t, []providertest.Kind{providertest.Invoice, providertest.CreditNote}, kinds(sim.Documents()))
	})
}

func TestALateRejectionOfTheNoteTakesTheAnnulmentBack(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withEConnect(providertest.EConnectConfig{}, true)
		hook(s.open(), sim)
		s.sold("1")
		s.result(start(s, s.annul, annulment("1")))

		late := steps.Verdict{Status: steps.Rejected, At: time.Now().Add(time.Hour)}
		require.NoError(t, steps.Report(s.ctx, s.engine, "econnect", sim.Documents()[1].ID, late))
		assert.Equal(t, []string{"1 pedido-1 accepted"}, s.audit("invoices"))
		assert.Equal(t, []string{"1 anular-invoices:1 rejected"}, s.audit("notes"))
	})
}

func TestAVoidNumberIsNeverSent(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		s.backOffAlone()
		handle := throttle(s.open(), sim.Server, "1")
		assert.Equal(t, steps.Void, s.result(start(s, s.annul, annulment("1"))).Status)

		require.NoError(t, s.engine.Retry(s.ctx, "issue", keys.Order("1"), rigtest.Operator))
		_, err := handle.Wait(s.ctx)
		assert.ErrorIs(t, err, steps.ErrStatus)
		assert.Empty(t, sim.Documents())
		assert.Equal(t, []string{"1 pedido-1 void"}, s.audit("invoices"))
		assert.Equal(t, "entered twice", s.entry(keys.Order("1")).Reason)
	})
}

func TestAVoidAndASubmitCannotBothWin(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		number, send := steps.AssignNumber(s.invoices).Saga("number"), steps.Submit(s.provider).Saga("send")
		s.open(number, send)
		together(30, func(i int) {
			id := strconv.Itoa(i)
			doc := steps.Document{Key: keys.Order(id), Number: rigtest.Must(number.Run(s.ctx, s.engine, keys.Order(id)))}
			assert.NoError(t, writeJSON(nil, "", &doc))
			var annulled steps.Receipt
			var errs [2]error
			together(2, func(side int) {
				if side == i%2 {
					time.Sleep(time.Duration(i) * 100 * time.Microsecond)
					_, errs[0] = send.Run(s.ctx, s.engine, doc)
				} else {
					annulled, errs[1] = s.annul.Run(s.ctx, s.engine, annulment(id))
				}
			})
			assert.NoError(t, errs[1])
			held := sim.ByKey(doc.Key.String())
			if annulled.Status == steps.Void {
				assert.ErrorIs(t, errs[0], steps.ErrStatus)
				assert.Empty(t, held)
			} else if assert.NoError(t, errs[0]) && assert.Len(t, held, 1) {
				assert.Equal(t, providertest.Annulled, held[0].Status)
			}
			assert.Equal(t, annulled.Status, rigtest.Must(s.ledger.Get(s.ctx, doc.Key)).Status)
		})
	})
}

func TestAnAmbiguousNumberAnnulsNothing(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		s.open().sold("1")
		require.NoError(t, s.refund(refundOf("1", 1, "10")))
		_, err := s.annul.Run(s.ctx, s.engine, steps.Annulment{Of: steps.Reference{Number: "1"}, Reason: "which?"})
		assert.ErrorIs(t, err, steps.ErrReference)
		assert.Len(t, sim.Requests(), 2)

		s.result(start(s, s.annul, steps.Annulment{Of: steps.Reference{Series: "notes", Number: "1"}, Reason: "the goods never came back"}))
		assert.Empty(t, s.entry(keys.Order("1")).Credits, "an annulled note no longer counts")
	})
}

// checkout issues an invoice that it annuls if what follows is rejected.
func checkout(s *shop, then func(*saga.Run) error) *saga.Saga[order, steps.Receipt] {
	annul, template := steps.Annul(s.annulments()), s.orders()
	template.Undo = func(r *saga.Run, sent steps.Receipt) error {
		_, err := annul.Call(r, steps.Annulment{Of: steps.Reference{Key: sent.Key}, Reason: r.Cause().Error()})
		return err
	}
	issue := steps.Issue(order.key, template)
	return saga.Define("checkout", order.key, func(r *saga.Run, o order) (steps.Receipt, error) {
		receipt, err := issue.Call(r, o)
		if err != nil {
			return receipt, err
		}
		return receipt, then(r)
	})
}

func TestAnUndoAndASupportAgentMakeOneAnnulment(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{PendingPolls: 1})
		outOfStock := checkout(s, func(*saga.Run) error { return saga.Reject("no_stock", errors.New("it is sold out")) })
		sale := start(s.open(outOfStock), outOfStock, order{ID: "1"})
		s.eventually(func() bool { return len(sim.Documents()) > 0 }, "the invoice arrives")
		byHand := start(s, s.annul, annulment("1"))

		_, err := sale.Wait(s.ctx)
		assert.ErrorIs(t, err, &saga.Error{Kind: saga.KindRejected, Code: "no_stock"})
		assert.Equal(t, steps.Annulled, s.result(byHand).Status)
		assert.Len(t, sim.Documents(), 2)
		assert.Equal(t, []string{"1 pedido-1 annulled"}, s.audit("invoices"))
	})
}

func TestACancelBeforeTheVerdictCreditsOnlyWhatIsAccepted(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{HoldVerdicts: true})
		undoable := checkout(s, func(*saga.Run) error { return nil })
		s.open(undoable)
		for _, o := range []order{{ID: "1", Note: "fraud"}, {ID: "2"}} {
			sale := start(s, undoable, o)
			clave := s.reaches(o.key(), steps.Sent).Clave
			require.NoError(t, s.engine.Cancel(s.ctx, "checkout", o.key(), rigtest.Operator))
			s.eventually(func() bool { return s.waits("checkout", o.key(), "verdict_awaited").Name == "annul" }, "the undo waits")
			require.NoError(t, sim.Settle(clave))
			if o.Note == "" {
				require.NoError(t, sim.Settle(s.reaches(keys.Annul(clave), steps.Sent).Clave))
			}
			_, err := sale.Wait(s.ctx)
			assert.ErrorIs(t, err, saga.ErrCancelled)
		}
		assert.Equal(t, []string{"1 pedido-1 rejected", "2 pedido-2 annulled"}, s.audit("invoices"))
		assert.Len(t, s.audit("notes"), 1)
	})
}

func TestARunCanAnnulWhatItHasJustSentByTheProvidersNumber(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		submit, annul := steps.Submit(s.provider), steps.Annul(s.annulments())
		regret := saga.Define("regret", order.key, func(r *saga.Run, _ order) (steps.Receipt, error) {
			sent, err := submit.Call(r, steps.Document{Body: []byte(`{}`)})
			if err != nil {
				return sent, err
			}
			return annul.Call(r, steps.Annulment{Of: steps.Reference{Number: sent.Number}, Reason: "a trial"})
		})
		assert.Equal(t, steps.Annulled, s.result(start(s.open(regret), regret, order{ID: "1"})).Status)
	})
}

func TestARefusedNoteInAnUndoIsRetriedOnlyWhileItsShareIsFree(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{})
		outOfStock := checkout(s, func(*saga.Run) error { return saga.Reject("no_stock", errors.New("it is sold out")) })
		s.open(outOfStock)
		for _, id := range []string{"1", "2"} {
			sim.Inject(providertest.Fault{}, providertest.Fault{Reply: rigtest.Reply(400, "", "X-Error-Cause", "no autorizado")})
			_, err := outOfStock.Run(s.ctx, s.engine, order{ID: id})
			assertParked(t, err, "undo_failed")
		}
		require.NoError(t, s.refund(refundOf("2", 1, "10")))

		for id, want := range map[string]error{"1": saga.ErrRejected, "2": saga.ErrParked} {
			require.NoError(t, s.engine.Retry(s.ctx, "checkout", keys.Order(id), rigtest.Operator))
			_, err := outOfStock.Run(s.ctx, s.engine, order{ID: id})
			assert.ErrorIs(t, err, want)
		}
		assert.Equal(t, []string{"1 pedido-1 annulled", "2 pedido-2 accepted"}, s.audit("invoices"))
		assert.Len(t, sim.Documents(), 4)
	})
}

func TestTheSameNumberOfAnotherYearIsAnotherAnnulment(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 12, 31, 23, 0, 0, 0, time.UTC)))
		s := newShop(t, memory.New())
		s.provider, s.invoices.Yearly = outage(time.Now(), new([]steps.Request)), time.UTC
		s.invoices.Format, s.invoices.RepeatYearly = func(n steps.Number) string { return fmt.Sprint("F", n.Counter) }, true
		openSlowly(t, s)
		for _, year := range []int{2026, 2027} {
			sent := s.sold(strconv.Itoa(year))
			a := steps.Annulment{Of: steps.Reference{Series: "invoices", Number: "F1"}, Reason: "entered twice"}
			_, err := s.annul.Run(s.ctx, s.engine, a)
			assert.ErrorContains(t, err, "give its Year")

			a.Of.Year = year
			assert.Equal(t, sent.Key, s.result(start(s, s.annul, a)).Key)
			time.Sleep(2 * time.Hour)
		}
		assert.Equal(t, []string{"1 anular-invoices:2026:1 sent", "2 anular-invoices:2027:1 sent"}, s.audit("notes"))
	})
}

func TestARequestThatOvertakesItsInvoiceWaitsForIt(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		s.open()
		_, err := s.issue.Start(s.ctx, s.engine, order{ID: "1042"}, saga.At(time.Now().Add(500*time.Millisecond)))
		require.NoError(t, err)
		receipt, err := s.annul.Run(s.ctx, s.engine, annulment("1042"))
		require.NoError(t, err)
		assert.Contains(t, []steps.Status{steps.Void, steps.Annulled}, receipt.Status)

		never := start(s, s.annul, annulment("never started"))
		s.waits("annul", annulment("never started").Key(), "entry_awaited")
		require.NoError(t, s.engine.Cancel(s.ctx, "annul", annulment("never started").Key(), rigtest.Operator))
		assert.ErrorIs(t, second(never.Wait(s.ctx)), saga.ErrCancelled)
	})
}

func TestOnlyAnInvoiceIsAnnulledByACreditNote(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withEConnect(providertest.EConnectConfig{}, false)
		submit := steps.Submit(s.provider).Saga("submit")
		s.open(submit)
		_, err := submit.Run(s.ctx, s.engine, steps.Document{Key: keys.Order("7"), Kind: econnect.KindOrder, Body: []byte("<Order/>")})
		require.NoError(t, err)
		_, err = s.annul.Run(s.ctx, s.engine, annulment("7"))
		assert.ErrorContains(t, err, "cannot be credited")
		assert.Len(t, sim.Documents(), 1)
	})
}

func TestAnnullingASaleFindsItsRevisionAndAllowsNoOther(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		s.open()
		for _, id := range []string{"corrected", "withdrawn"} {
			require.ErrorIs(t, second(s.sell(order{ID: id, Note: "bad"})), saga.ErrRejected)
		}
		require.NoError(t, second(s.sell(order{ID: "corrected", Version: 2})))
		receipt, err := s.annul.Run(s.ctx, s.engine, annulment("corrected"))
		require.NoError(t, err)
		assert.Equal(t, keys.Order("corrected").Revision(2), receipt.Key)

		require.NoError(t, second(s.annul.Run(s.ctx, s.engine, annulment("withdrawn"))))
		assert.ErrorContains(t, second(s.sell(order{ID: "withdrawn", Version: 2})), "has been annulled")
		assert.Equal(t, []string{"1 pedido-corrected~v2 annulled", "2 pedido-withdrawn void"}, s.audit("invoices"))
		assert.Len(t, sim.Documents(), 2)
	})
}
