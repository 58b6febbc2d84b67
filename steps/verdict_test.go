package steps_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/econnect"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
)

func TestReceivedIsNotAcceptedAndPollingSurvivesARestart(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{HoldVerdicts: true})
		start(s.open(), s.issue, order{ID: "1", Note: "fraud"})
		clave := s.reaches(keys.Order("1"), steps.Sent).Clave
		s.eventually(func() bool { return len(sim.Reads()) > 3 }, "it polls")
		start(s, s.credit, refundOf("1", 1, "10"))
		start(s, s.annul, annulment("1"))
		s.waits("credit", keys.Return("1", 1), "verdict_awaited")
		s.stop()

		require.NoError(t, sim.Settle(clave))
		_, err := s.open().sell(order{ID: "1", Note: "fraud"})
		assert.ErrorIs(t, err, steps.ErrVerdict)
		assert.ErrorContains(t, err, "has fraud in it")
		_, err = s.credit.Run(s.ctx, s.engine, refundOf("1", 1, "10"))
		assert.ErrorIs(t, err, steps.ErrStatus)
		assert.Equal(t, steps.Rejected, s.result(start(s, s.annul, annulment("1"))).Status)

		assert.Len(t, sim.Requests(), 1)
		assert.Equal(t, []string{"1 pedido-1 rejected"}, s.audit("invoices"))
		assert.Contains(t, string(rigtest.Must(s.ledger.Evidence(s.ctx, keys.Order("1"))).Answer), "Rechazado")
	})
}

func TestANumberThatTheAuthorityRejectedIsSpent(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{PendingPolls: 2})
		require.NoError(t, s.open().ledger.Seed(s.ctx, s.invoices, 0, 40))
		_, err := s.sell(order{ID: "1", Note: "fraud"})
		require.ErrorIs(t, err, steps.ErrVerdict)

		assert.Equal(t, steps.Accepted, s.result(start(s, s.issue, order{ID: "1", Version: 2})).Status)
		assert.Equal(t, []string{"1-40 seeded", "41 pedido-1 rejected", "42 pedido-1~v2 accepted"}, s.audit("invoices"))
		held := sim.Documents()
		assert.Contains(t, string(held[1].Body), "<Referencia>"+held[0].Clave, "the revision can name what it replaces")

		_, err = s.annul.Run(s.ctx, s.engine, steps.Annulment{Of: steps.Reference{Clave: held[0].Clave}, Reason: "it was rejected"})
		assert.ErrorIs(t, err, steps.ErrStatus, "annulling the rejected one must not reach its replacement")
		s.result(start(s, s.credit, refundOf("1", 1, "10")))
		assert.Contains(t, string(sim.Documents()[2].Body), "<Referencia>"+held[1].Clave)
	})
}

// hook mounts eConnect's webhook on the shop's present process.
func hook(s *shop, sim *providertest.EConnect) {
	server := httptest.NewServer(rigtest.Must(econnect.Webhook(s.engine, econnect.WebhookConfig{Secret: "hook-secret"})))
	s.t.Cleanup(server.Close)
	sim.SetWebhook(server.URL, "hook-secret")
}

func TestASeriesMayReuseARejectedNumber(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withEConnect(providertest.EConnectConfig{}, true)
		s.invoices.ReuseRejected = true
		hook(s.open(), sim)
		_, err := s.sell(order{ID: "1", Note: "fraud"})
		require.ErrorIs(t, err, steps.ErrVerdict)
		assert.Equal(t, "1", s.result(start(s, s.issue, order{ID: "1", Version: 2})).Number)
		assert.Equal(t, []string{"1 pedido-1~v2 accepted"}, s.audit("invoices"))
		assert.Len(t, rigtest.Must(s.ledger.Find(s.ctx, "1")), 2)
	})
}

func TestAWebhookFindsItsDocumentInAnyTenantBeforeOrAfterTheReply(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withEConnect(providertest.EConnectConfig{HoldVerdicts: true, OwnIDs: true}, true)
		hook(s.open(), sim)
		notify := func(document int, topics ...string) {
			for _, topic := range topics {
				status, err := sim.Notify(t.Context(), providertest.Event{Topic: topic, DocumentID: sim.Documents()[document].ID})
				require.NoError(t, err)
				require.Less(t, status, 300)
			}
		}
		for i, tenant := range []string{"", "acme"} {
			s.ctx = saga.WithTenant(s.ctx, tenant)
			gate := providertest.NewGate()
			sim.Inject(providertest.Fault{StallAfter: gate})
			early := start(s, s.issue, order{ID: "early"})
			require.NoError(t, gate.Wait(s.ctx))
			notify(2*i, providertest.InvoiceSent, providertest.InvoiceSentRetry, providertest.InvoiceSent)
			gate.Release()
			assert.Equal(t, steps.Accepted, s.result(early).Status)

			late := start(s, s.issue, order{ID: "late"})
			s.waits("issue", keys.Order("late"), "verdict_awaited")
			notify(2*i+1, providertest.InvoiceSentRetry, providertest.InvoiceSentError, providertest.InvoiceSentError)
			_, err := late.Wait(s.ctx)
			assert.ErrorIs(t, err, steps.ErrVerdict)
			assert.Equal(t, []string{"1 pedido-early accepted", "2 pedido-late rejected"}, s.audit("invoices"))
		}
	})
}

func TestVerdictsGiveTheSameStatusInAnyOrder(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withEConnect(providertest.EConnectConfig{HoldVerdicts: true}, true)
		send := steps.Submit(s.provider).Saga("send")
		s.open(send)
		noon := time.Date(2026, 3, 8, 12, 0, 0, 0, time.UTC)
		for i, c := range []struct {
			accepted, rejected time.Time
			want               steps.Status
		}{
			{noon, noon.Add(time.Second), steps.Rejected}, {noon.Add(time.Second), noon, steps.Accepted}, {want: steps.Rejected},
		} {
			verdicts := []steps.Verdict{{Status: steps.Accepted, At: c.accepted}, {Status: steps.Rejected, At: c.rejected}}
			for first := range verdicts {
				receipt := s.result(start(s, send, steps.Document{Key: keys.Return("1", 2*i+first+1), Body: []byte("<Invoice/>")}))
				for n := range 3 {
					verdict := verdicts[(first+n)%2]
					err := steps.Report(s.ctx, s.engine, "econnect", receipt.ID, verdict)
					if n > 0 && verdict.Status == steps.Accepted && verdict.At.IsZero() {
						require.ErrorIs(t, err, steps.ErrStatus, "it may be the later one, and it is not applied")
					} else {
						require.NoError(t, err)
					}
				}
				assert.Equal(t, c.want, s.entry(receipt.Key).Status, "no run waits, and the ledger hears all the same")
			}
		}
	})
}

func TestACallbackBringsThePollForward(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withHacienda(providertest.HaciendaConfig{})
		s.provider.PollAfter, s.provider.Webhook = time.Hour, true
		handle := start(s.open(), s.issue, order{ID: "1"})
		s.waits("issue", keys.Order("1"), "verdict_awaited")
		require.NoError(t, steps.Report(s.ctx, s.engine, "hacienda", "no such clave", steps.Verdict{}))
		require.NoError(t, steps.Report(s.ctx, s.engine, "hacienda", s.entry(keys.Order("1")).Clave, steps.Verdict{}))
		assert.Equal(t, steps.Accepted, s.result(handle).Status)
	})
}

func TestAnOverdueVerdictParksUntilAnOperatorGivesIt(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withEConnect(providertest.EConnectConfig{HoldVerdicts: true}, true)
		s.provider.VerdictWithin = time.Millisecond
		_, err := s.open().sell(order{ID: "1"})
		assertParked(t, err, "verdict_overdue")
		s.settle("issue", keys.Order("1"), "verdict_overdue", `{"status":"accepted"}`)
		assert.Equal(t, steps.Accepted, s.sold("1").Status)
		assert.Equal(t, steps.Accepted, s.entry(keys.Order("1")).Status)
	})
}

func TestAFailingPollRejectsNothing(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{})
		sim.SetReadFaults(func(r providertest.Request) providertest.Fault {
			return providertest.Fault{LoseReply: strings.Contains(r.Route, "recepcion")}
		})
		_, err := s.open().sell(order{ID: "1"})
		assertParked(t, err, "retries_exhausted")
		assert.Equal(t, steps.Sent, s.entry(keys.Order("1")).Status)

		sim.SetReadFaults(nil)
		require.NoError(t, s.engine.Retry(s.ctx, "issue", keys.Order("1"), rigtest.Operator))
		assert.Equal(t, steps.Accepted, s.sold("1").Status)
	})
}

func TestASagaCanHandleARejectionWithARevision(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withHacienda(providertest.HaciendaConfig{})
		issue := steps.Issue(order.key, s.orders())
		persist := saga.Define("persist", order.key, func(r *saga.Run, o order) (receipt steps.Receipt, err error) {
			for version, note := range []string{"bad", "fraud", "fine"} {
				if receipt, err = issue.Call(r, order{o.ID, version + 1, note}); !errors.Is(err, saga.ErrRejected) {
					break
				}
			}
			return receipt, err
		})
		s.result(start(s.open(persist), persist, order{ID: "1"}))
		assert.Equal(t, []string{"1 pedido-1~v2 rejected", "2 pedido-1~v3 accepted"}, s.audit("invoices"))
	})
}

func TestASuppliersDocumentGetsOneMensajeReceptor(t *testing.T) {
	const clave = "50601011600310112345600100001010000000001199999999"
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withHacienda(providertest.HaciendaConfig{})
		sim.Inject(providertest.Fault{LoseReply: true})
		answer := func(costarica.DocumentType) steps.Answer { return steps.Answer{To: steps.Reference{Clave: clave}} }
		reply := steps.ReceiverMessage(answer, steps.Template[costarica.DocumentType]{
			Provider: s.provider,
			SeriesFor: func(kind costarica.DocumentType) steps.Series {
				return steps.Series{Name: fmt.Sprint("type ", int(kind)), Format: func(n steps.Number) string {
					return rigtest.Must(costarica.NewConsecutivo(1, 1, kind, n.Counter)).String()
				}}
			},
			Render: func(_ *saga.Run, _ costarica.DocumentType, doc *steps.Document) error {
				doc.Body = fmt.Appendf(nil, `<MensajeReceptor><Clave>%s</Clave><NumeroCedulaEmisor>3101123456</NumeroCedulaEmisor>
					<FechaEmisionDoc>%s</FechaEmisionDoc><NumeroCedulaReceptor>3101654321</NumeroCedulaReceptor>
					<NumeroConsecutivoReceptor>%s</NumeroConsecutivoReceptor>%s</MensajeReceptor>`,
					doc.Refers.Clave, doc.Number.At.Format(time.RFC3339), doc.Number, signature)
				return nil
			},
		}).Saga("reply")

		receipt := s.result(start(s.open(reply), reply, costarica.ReceiverAccept))
		assert.Equal(t, steps.Accepted, receipt.Status)
		_, err := reply.Run(s.ctx, s.engine, costarica.ReceiverReject)
		assert.ErrorIs(t, err, saga.ErrConflict)
		require.Len(t, sim.Documents(), 1)
		assert.Equal(t, clave+"-00100001050000000001", sim.Documents()[0].Key)
		assert.Equal(t, []string{"1 " + clave + " accepted"}, s.audit("type 5"))
	})
}

func TestAPurchaseInvoiceGetsOneResponseForEachStage(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withEConnect(providertest.EConnectConfig{}, true)
		s.provider.VerdictKinds = []steps.Kind{steps.KindInvoice}
		answer := func(r econnect.InvoiceResponse) steps.Answer {
			return steps.Answer{To: steps.Reference{ID: "purchase-7"}, Stage: string(r.Status)}
		}
		respond := steps.ReceiverMessage(answer, steps.Template[econnect.InvoiceResponse]{
			Provider: s.provider,
			Render: func(_ *saga.Run, r econnect.InvoiceResponse, doc *steps.Document) (err error) {
				doc.Body, err = r.Body()
				return err
			},
		}).Saga("respond")
		s.open(respond)
		for _, status := range []econnect.ResponseStatus{econnect.Acknowledged, econnect.Accepted, econnect.Accepted} {
			assert.Equal(t, steps.Sent, s.result(start(s, respond, econnect.InvoiceResponse{Status: status})).Status)
		}
		require.Len(t, sim.Documents(), 2)
		assert.Equal(t, "purchase-7", sim.Documents()[1].Target)
	})
}

func TestAnOverturnedRejectionStopsItsRevisionOrShowsInTheAudit(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withEConnect(providertest.EConnectConfig{}, true)
		s.invoices.ReuseRejected = true
		hook(s.open(), sim)
		for _, id := range []string{"1", "2"} {
			_, err := s.sell(order{ID: id, Note: "fraud"})
			require.ErrorIs(t, err, steps.ErrVerdict)
		}
		s.result(start(s, s.issue, order{ID: "1", Version: 2}))
		sim.Inject(providertest.Fault{Reply: rigtest.Page(404)})
		unsent := order{ID: "2", Version: 2}
		_, err := s.sell(unsent)
		assertParked(t, err, "route_refused")

		late := steps.Verdict{Status: steps.Accepted, At: time.Now().Add(time.Hour)}
		for _, d := range sim.Documents()[:2] {
			require.NoError(t, steps.Report(s.ctx, s.engine, "econnect", d.ID, late))
		}
		require.NoError(t, s.engine.Retry(s.ctx, "issue", unsent.key(), rigtest.Operator))
		_, err = s.sell(unsent)
		assert.ErrorIs(t, err, steps.ErrStatus)
		assert.Equal(t, []string{"1 pedido-1 unexplained", "2 pedido-2 accepted"}, s.audit("invoices"))
	})
}
