package steps_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

func TestAnnullingASaleWithTwoInvoicesLeavesNeitherInForce(t *testing.T) {
	for _, reuse := range []bool{false, true} {
		t.Run(fmt.Sprint("one number ", reuse), func(t *testing.T) {
			onEveryStore(t, func(t *testing.T, s *shop) {
				o := s.withVerdicts(nil)
				s.invoices.ReuseRejected = reuse
				first, revised := order{ID: "1"}, order{ID: "1", Version: 2}
				s.open().judged(first, steps.Rejected)
				s.judged(revised, steps.Accepted)
				s.report(first.key(), steps.Accepted)
				for _, line := range s.audit("invoices") {
					assert.Contains(t, line, "unexplained")
				}

				s.result(start(s, s.annul, annulment("1")))
				assert.Equal(t, steps.Annulled, s.entry(first.key()).Status)
				assert.Equal(t, steps.Annulled, s.entry(revised.key()).Status)
				assert.Len(t, o.requests(), 4)
			})
		})
	}
}

func TestCreditAndAnnulActOnTheRevisionInForce(t *testing.T) {
	s := inMemory(t)
	s.withVerdicts(nil)
	s.invoices.FileWithin = time.Hour
	first, revised := order{ID: "1"}, order{ID: "1", Version: 2}
	s.open().judged(first, steps.Rejected)
	s.judged(revised, steps.Rejected)
	assert.Equal(t, []string{"pedido-1~v2"}, s.unfiled())
	s.report(first.key(), steps.Accepted)
	assert.Empty(t, s.unfiled())

	require.NoError(t, s.refund(refundOf("1", 1, "10")))
	assert.Equal(t, first.key(), s.entry(keys.Return("1", 1)).Refers.Key)
	_, err := s.annul.Run(s.ctx, s.engine, steps.Annulment{Of: steps.Reference{Key: revised.key()}, Reason: "returned"})
	assert.ErrorIs(t, err, steps.ErrStatus)
	assert.Equal(t, first.key(), s.result(start(s, s.annul, annulment("1"))).Key)
}

func TestASaleThatWasGivenUpIsNotUnfiledAndShowsIfItComesIntoForce(t *testing.T) {
	s := inMemory(t)
	s.withVerdicts(nil)
	s.invoices.FileWithin = time.Hour
	s.open().judged(order{ID: "1"}, steps.Rejected)
	s.result(start(s, s.annul, annulment("1")))
	assert.Empty(t, s.unfiled())

	s.report(keys.Order("1"), steps.Accepted)
	assert.Equal(t, []string{"1 pedido-1 unexplained"}, s.audit("invoices"))
	again := annulment("1")
	again.Version = 2
	s.result(start(s, s.annul, again))
	assert.Equal(t, []string{"1 pedido-1 annulled"}, s.audit("invoices"))
}

func TestTheAuditShowsAnInvoiceThatAnOverturnedNoteHasOverCredited(t *testing.T) {
	s := inMemory(t)
	s.withVerdicts(nil)
	s.provider.VerdictKinds = []steps.Kind{steps.KindCreditNote}
	s.open().sold("1")
	for n, status := range []steps.Status{steps.Rejected, steps.Accepted} {
		start(s, s.credit, refundOf("1", n+1, "60"))
		s.reaches(keys.Return("1", n+1), steps.Sent)
		s.report(keys.Return("1", n+1), status)
	}
	assert.Equal(t, []string{"1 pedido-1 sent"}, s.audit("invoices"))
	s.report(keys.Return("1", 1), steps.Accepted)
	assert.Equal(t, []string{"1 pedido-1 unexplained"}, s.audit("invoices"))
}

func TestAVerdictThatCannotBeAppliedIsRefused(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", func(steps.Request) (steps.Receipt, error) { return steps.Receipt{ID: "theirs"}, nil })
	s.provider.Poll = func(context.Context, steps.Request) (steps.Verdict, error) {
		return steps.Verdict{Status: steps.Rejected}, nil
	}
	require.ErrorIs(t, second(s.open().sell(order{ID: "1"})), steps.ErrVerdict)

	accepted := steps.Verdict{Status: steps.Accepted, At: time.Now().Add(time.Minute)}
	for _, c := range []struct {
		provider, id string
		verdict      steps.Verdict
		want         error
	}{
		{"office", "pedido-1", steps.Verdict{Status: "ACCEPTED"}, steps.ErrInvalid},
		{"office", "pedido-1", steps.Verdict{Reason: "no status"}, steps.ErrInvalid},
		{"office", "", accepted, steps.ErrInvalid},
		{"office", strings.Repeat("x", 300), accepted, steps.ErrInvalid},
		{"office", "theirs", accepted, steps.ErrReference},
		{"offices", "pedido-1", accepted, steps.ErrReference},
		{"office", "pedido-1", steps.Verdict{Status: steps.Accepted}, steps.ErrStatus},
	} {
		assert.ErrorIs(t, steps.Report(s.ctx, s.engine, c.provider, c.id, c.verdict), c.want)
	}
	assert.Equal(t, steps.Rejected, s.entry(keys.Order("1")).Status)

	accepted.Answer = make([]byte, 2<<20)
	require.NoError(t, steps.Report(s.ctx, s.engine, "office", "pedido-1", accepted))
	assert.Equal(t, steps.Accepted, s.entry(keys.Order("1")).Status)
	assert.Contains(t, s.entry(keys.Order("1")).Verdict.Reason, "not kept")
}

func TestAVerdictForAnIDThatTenantsShareGoesToNoWrongDocument(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withVerdicts(func(steps.Request) (steps.Receipt, error) { return steps.Receipt{ID: "7"}, nil })
		s.open()
		nobody, north, south := s.ctx, saga.WithTenant(s.ctx, "north"), saga.WithTenant(s.ctx, "south")
		for _, s.ctx = range []context.Context{north, south} {
			start(s, s.issue, order{ID: "1"})
			s.waits("issue", keys.Order("1"), "verdict_awaited")
		}
		rejected := steps.Verdict{Status: steps.Rejected}
		assert.ErrorIs(t, steps.Report(nobody, s.engine, "office", "7", rejected), steps.ErrReference)
		require.NoError(t, steps.Report(north, s.engine, "office", "7", rejected))
		require.NoError(t, steps.Report(south, s.engine, "office", "7", steps.Verdict{Status: steps.Accepted}))
		assert.ErrorIs(t, second(s.issue.Run(north, s.engine, order{ID: "1"})), steps.ErrVerdict)
		assert.NoError(t, second(s.issue.Run(south, s.engine, order{ID: "1"})))
	})
}

func TestAVerdictReachesADocumentWhoseRepliesWereAllLost(t *testing.T) {
	s := inMemory(t)
	s.withVerdicts(func(steps.Request) (steps.Receipt, error) { return steps.Receipt{}, errors.New("lost") })
	submit := steps.Submit(s.provider).Saga("submit")
	s.open(submit).ctx = saga.WithTenant(s.ctx, "north")
	key := keys.Order("1")
	assertParked(t, second(submit.Run(s.ctx, s.engine, steps.Document{Key: key, Body: []byte("{}")})), "outcome_unknown")
	s.report(key, steps.Rejected)
	s.settle("submit", key, "outcome_unknown", `{}`)
	s.reaches(key, steps.Rejected)
}

func TestAnOperatorsMisspeltVerdictIsNotTakenForNone(t *testing.T) {
	s := inMemory(t)
	s.withVerdicts(nil)
	s.provider.VerdictWithin = time.Millisecond
	start(s.open(), s.issue, order{ID: "1"})
	s.settle("issue", keys.Order("1"), "verdict_overdue", `{"status":"refused"}`)
	assert.ErrorContains(t, second(s.sell(order{ID: "1"})), "must be accepted or rejected")
	s.settle("issue", keys.Order("1"), "bad_value", `{"status":"rejected"}`)
	assert.ErrorIs(t, second(s.sell(order{ID: "1"})), steps.ErrVerdict)
}

func TestAVerdictThatCannotReachADocumentFromBeforeTheWebhookIsRefused(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", func(r steps.Request) (steps.Receipt, error) { return steps.Receipt{ID: "doc-" + r.Number}, nil })
	s.open().sold("1")
	s.stop()
	s.provider.Webhook = true
	later := start(s.open(), s.issue, order{ID: "2"})
	s.reaches(keys.Order("2"), steps.Sent)

	accepted := steps.Verdict{Status: steps.Accepted}
	assert.ErrorIs(t, steps.Report(s.ctx, s.engine, "office", "doc-1", accepted), steps.ErrReference)
	require.NoError(t, steps.Report(s.ctx, s.engine, "office", "doc-2", accepted))
	assert.Equal(t, steps.Accepted, s.result(later).Status)
}

func TestAnEarlyVerdictIsKeptForTheTenantThatReportedIt(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withVerdicts(func(steps.Request) (steps.Receipt, error) { return steps.Receipt{ID: "7"}, nil })
		s.open()
		north, south, west := saga.WithTenant(s.ctx, "north"), saga.WithTenant(s.ctx, "south"), saga.WithTenant(s.ctx, "west")
		rejected := steps.Verdict{Status: steps.Rejected}
		require.NoError(t, steps.Report(west, s.engine, "office", "7", rejected))

		s.ctx = north
		sale := start(s, s.issue, order{ID: "1"})
		s.waits("issue", keys.Order("1"), "verdict_awaited")
		require.NoError(t, steps.Report(north, s.engine, "office", "7", steps.Verdict{Status: steps.Accepted}))
		s.result(sale)
		assert.ErrorIs(t, steps.Report(south, s.engine, "office", "7", rejected), steps.ErrReference)

		for _, tenant := range []context.Context{south, west} {
			assert.ErrorIs(t, second(s.issue.Run(tenant, s.engine, order{ID: "9"})), steps.ErrVerdict)
			assert.NoError(t, steps.Report(tenant, s.engine, "office", "7", rejected))
		}
		assert.Equal(t, steps.Accepted, s.entry(keys.Order("1")).Status)
	})
}
