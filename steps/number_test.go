package steps_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

func TestAHangingSendHoldsUpNoOtherNumber(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim, gate := s.withAster(), providertest.NewGate()
		sim.Inject(providertest.Fault{StallBefore: gate})
		hanging := start(s.open(), s.issue, order{ID: "hangs"})
		require.NoError(t, gate.Wait(s.ctx))

		together(199, func(i int) {
			_, err := s.sell(order{ID: strconv.Itoa(i)})
			assert.NoError(t, err)
		})
		gate.Release()
		s.result(hanging)

		lines := s.audit("invoices")
		require.Len(t, lines, 200)
		for i, line := range lines {
			held := sim.ByNumber(strconv.Itoa(i + 1))
			require.Len(t, held, 1)
			assert.Equal(t, fmt.Sprint(i+1, " ", held[0].Key, " sent"), line)
		}
	})
}

// unreliable applies the first commit that takes a number, and then calls lose.
type unreliable struct {
	saga.Store
	lose func() error
	lost atomic.Bool
}

func (u *unreliable) Commit(ctx context.Context, writes []driver.Write) ([]driver.Applied, error) {
	applied, err := u.Store.Commit(ctx, writes)
	for _, w := range writes {
		if err == nil && len(w.Numbers) > 0 && u.lost.CompareAndSwap(false, true) {
			return nil, u.lose()
		}
	}
	return applied, err
}

func TestANumberWhoseCommitWasNotAcknowledgedIsTakenOnce(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		store := &unreliable{Store: s.store, lose: func() error { return errors.New("connection reset") }}
		s.store = store
		assert.Equal(t, "1", s.open().sold("1").Number)
		assert.Equal(t, "2", s.sold("2").Number)
		assert.True(t, store.lost.Load())
		assert.Equal(t, []steps.Book{{Series: "invoices", Last: 2}}, rigtest.Must(s.ledger.Books(s.ctx)))
	})
}

// dying is the store of a process that dies as soon as it has taken a number.
type dying struct {
	unreliable
}

func (d *dying) Commit(ctx context.Context, writes []driver.Write) ([]driver.Applied, error) {
	if d.lost.Load() {
		return nil, d.lose()
	}
	return d.unreliable.Commit(ctx, writes)
}

func TestANumberSurvivesACrashStraightAfterItIsTaken(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		issue := steps.Issue(order.key, s.orders()).Saga("issue")
		store := &dying{unreliable{Store: s.store, lose: func() error { return errors.New("killed") }}}
		s.engine = rigtest.Must(saga.New(saga.Config{Store: store, Lease: 300 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}, issue))
		s.ledger = steps.NewLedger(rigtest.Must(saga.New(saga.Config{Store: s.store})))
		go issue.Run(s.ctx, s.engine, order{ID: "1"}) //nolint:errcheck // it dies
		s.eventually(store.lost.Load, "the number is taken")
		s.stop()
		assert.Equal(t, []steps.Book{{Series: "invoices", Last: 1}}, rigtest.Must(s.ledger.Books(s.ctx)))
		assert.Equal(t, []string{"1 pedido-1 pending"}, s.audit("invoices"))

		assert.Equal(t, "2", s.open().sold("2").Number)
		assert.Equal(t, "1", s.sold("1").Number)
		assert.Equal(t, []string{"1 pedido-1 sent", "2 pedido-2 sent"}, s.audit("invoices"))
	})
}

func TestAKeyHasOneNumberWhicheverSagaAsks(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		early, other := steps.AssignNumber(s.invoices).Saga("early"), steps.AssignNumber(steps.Series{Name: "other"}).Saga("other")
		number, err := early.Run(s.ctx, s.open(early, other).engine, keys.Order("1"))
		require.NoError(t, err)
		_, err = other.Run(s.ctx, s.engine, keys.Order("1"))
		assert.ErrorIs(t, err, saga.ErrConflict)

		assert.Equal(t, number.Text, s.sold("1").Number)
		assert.Equal(t, []steps.Book{{Series: "invoices", Last: 1}}, rigtest.Must(s.ledger.Books(s.ctx)))
	})
}

func TestASeriesIsSeededForwardOnly(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		s.open()
		together(4, func(int) { assert.NoError(t, s.ledger.Seed(s.ctx, s.invoices, 0, 5000)) })
		assert.Equal(t, "5001", s.sold("1").Number)
		assert.NoError(t, s.ledger.Seed(s.ctx, s.invoices, 0, 5000))
		assert.ErrorContains(t, s.ledger.Seed(s.ctx, s.invoices, 0, 1), "stands at 5001")
		assert.ErrorContains(t, s.ledger.Seed(s.ctx, s.invoices, 2026, 9000), "yearly")
		assert.Equal(t, "5002", s.sold("2").Number)
		assert.NoError(t, s.ledger.Seed(s.ctx, s.invoices, 0, 9_000_000_000))
		assert.Equal(t, []string{"1-5000 seeded", "5001 pedido-1 sent", "5002 pedido-2 sent", "5003-9000000000 seeded"}, s.audit("invoices"))
	})
}

func TestEachSeriesAndTenantCountsFromOne(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withEConnect(providertest.EConnectConfig{}, false)
		template := s.orders()
		template.SeriesFor = func(o order) steps.Series {
			return steps.Series{Name: o.Note, Format: func(n steps.Number) string { return fmt.Sprintf("%s/%05d", n.Series, n.Counter) }}
		}
		branches := steps.Issue(order.key, template).Saga("branches")

		assert.Equal(t, "1", s.open(branches).sold("1").Number)
		assert.Equal(t, "1", s.result(start(s, s.credit, refundOf("1", 1, "5"))).Number)
		assert.Equal(t, "2", s.sold("2").Number)
		assert.Equal(t, "north/00001", s.result(start(s, branches, order{ID: "3", Note: "north"})).Number)
		assert.Equal(t, "south/00001", s.result(start(s, branches, order{ID: "4", Note: "south"})).Number)
		assert.Len(t, rigtest.Must(s.ledger.Find(s.ctx, "north/00001")), 1)
		assert.Len(t, rigtest.Must(s.ledger.Books(s.ctx)), 4)

		s.ctx = saga.WithTenant(s.ctx, "acme")
		assert.Equal(t, "1", s.sold("2").Number)
		assert.Equal(t, []steps.Book{{Series: "invoices", Last: 1}}, rigtest.Must(s.ledger.Books(s.ctx)))
	})
}

func TestAtTheEndOfItsRangeASeriesParksUntilItIsExtended(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		s.invoices.Last = 1
		s.open().sold("1")
		_, err := s.sell(order{ID: "2"})
		assertParked(t, err, "series_exhausted")
		assert.Equal(t, []string{"1 pedido-1 sent"}, s.audit("invoices"))
		s.stop()

		s.invoices.Last = 10
		require.NoError(t, s.open().engine.Retry(s.ctx, "issue", keys.Order("2"), rigtest.Operator))
		assert.Equal(t, "2", s.sold("2").Number)
	})
}

func TestARefusalHoldsTheNumberForARevision(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		_, err := s.open().sell(order{ID: "1", Note: "bad tax id"})
		assert.ErrorIs(t, err, saga.ErrRejected)
		_, err = s.sell(order{ID: "1", Note: "good tax id"})
		assert.ErrorIs(t, err, saga.ErrConflict)
		s.sold("2")

		receipt, err := s.sell(order{ID: "1", Version: 2, Note: "good tax id"})
		require.NoError(t, err)
		assert.Equal(t, "pedido-1~v2", sim.ByNumber("1")[0].Key)
		assert.Equal(t, receipt.Key, rigtest.Must(s.ledger.Latest(s.ctx, keys.Order("1"))).Key)
		assert.Contains(t, rigtest.Must(s.ledger.Evidence(s.ctx, keys.Order("1"))).Replies[0].Text, "validation_failed")

		_, err = s.sell(order{ID: "1", Version: 3})
		assert.ErrorIs(t, err, steps.ErrStatus, "one that issued is not revised")
		assert.Equal(t, []string{"1 pedido-1~v2 sent", "2 pedido-2 sent"}, s.audit("invoices"))
		assert.Len(t, sim.Documents(), 2)
	})
}

func TestOfManyRevisionsAtOnceOneIssues(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withEConnect(providertest.EConnectConfig{}, false)
		s.open()
		var issued atomic.Int64
		together(8, func(i int) {
			if _, err := s.sell(order{ID: "1", Version: i + 1}); err == nil {
				issued.Add(1)
			} else {
				assert.ErrorIs(t, err, steps.ErrStatus)
			}
		})
		assert.EqualValues(t, 1, issued.Load())
		assert.Len(t, sim.Documents(), 1)
		assert.Len(t, s.audit("invoices"), 1)
	})
}

func TestANumberThatARevisionDoesNotUseIsVoid(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		template := s.orders()
		template.Series.Name = "exports"
		export := steps.Issue(order.key, template).Saga("export")
		_, err := s.open(export).sell(order{ID: "1", Note: "bad"})
		require.ErrorIs(t, err, saga.ErrRejected)
		s.result(start(s, export, order{ID: "1", Version: 2}))
		assert.Equal(t, []string{"1 pedido-1 void"}, s.audit("invoices"))
		assert.Equal(t, []string{"1 pedido-1~v2 sent"}, s.audit("exports"))
	})
}

// throttle leaves the next document pending, for far longer than a test lasts.
func throttle(s *shop, sim *providertest.Server, id string) *saga.Handle[steps.Receipt] {
	sim.Inject(providertest.Fault{Throttle: time.Hour})
	handle := start(s, s.issue, order{ID: id})
	s.eventually(func() bool {
		report, err := s.engine.Inspect(s.ctx, "issue", keys.Order(id))
		return err == nil && report.State == saga.Waiting && report.Cause != nil
	}, "it is told to come back later")
	require.Equal(s.t, steps.Pending, s.entry(keys.Order(id)).Status)
	return handle
}

func TestACancelVoidsTheNumber(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		s.backOffAlone()
		handle := throttle(s.open(), sim.Server, "1")
		require.NoError(t, s.engine.Cancel(s.ctx, "issue", keys.Order("1"), saga.Action{By: "support", Why: "a test order"}))
		_, err := handle.Wait(s.ctx)
		assert.ErrorIs(t, err, saga.ErrCancelled)
		assert.Contains(t, s.entry(keys.Order("1")).Reason, "a test order")

		s.result(start(s, s.issue, order{ID: "1", Version: 2}))
		assert.Equal(t, []string{"1 pedido-1 void", "2 pedido-1~v2 sent"}, s.audit("invoices"))
	})
}

func TestAStrictSeriesWaitsForARetryWhileOthersGoOn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		s.backOffAlone()
		s.open().sold("before it was strict")
		s.stop()
		s.invoices.Strict = true
		require.NoError(t, s.open().ledger.Seed(s.ctx, s.invoices, 0, 9))

		throttle(s, sim.Server, "10")
		eleventh := start(s, s.issue, order{ID: "11"})
		assert.Contains(t, s.waits("issue", keys.Order("11"), "not_its_turn").Err.Message, "pedido-10")
		s.result(start(s, s.credit, refundOf("before it was strict", 1, "5")))
		assert.Empty(t, sim.ByNumber("11"))

		require.NoError(t, s.engine.Retry(s.ctx, "issue", keys.Order("10"), rigtest.Operator))
		s.result(eleventh)
		held := sim.Documents()
		assert.Equal(t, []string{"10", "11"}, []string{held[2].Number, held[3].Number})
	})
}

func TestAStrictSeriesWaitsOnARefusalUntilItIsRevisedOrVoid(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		s.invoices.Strict = true
		_, err := s.open().sell(order{ID: "1", Note: "bad"})
		require.ErrorIs(t, err, saga.ErrRejected)
		var handles []*saga.Handle[steps.Receipt]
		for _, o := range []order{{ID: "2"}, {ID: "3", Note: "bad"}, {ID: "4"}} {
			handles = append(handles, start(s, s.issue, o))
			s.waits("issue", o.key(), "not_its_turn")
		}

		// A void in the middle lets nothing overtake what is before it.
		s.result(start(s, s.annul, annulment("2")))
		_, err = handles[0].Wait(s.ctx)
		assert.ErrorIs(t, err, steps.ErrStatus)
		s.eventually(func() bool {
			return s.waits("issue", keys.Order("3"), "not_its_turn").Err.Message == "it waits for pedido-1, which has an earlier number of series invoices and is rejected"
		}, "it moves on to the refused one")
		assert.Len(t, sim.Requests(), 1)

		s.result(start(s, s.issue, order{ID: "1", Version: 2}))
		s.reaches(keys.Order("3"), steps.Rejected)
		s.result(start(s, s.annul, annulment("3")))
		s.result(handles[2])
		assert.Equal(t, []string{"1 pedido-1~v2 sent", "2 pedido-2 void", "3 pedido-3 void", "4 pedido-4 sent"}, s.audit("invoices"))
	})
}

func TestAStrictSeriesKeepsItsOrderAcrossProcessesAndFaults(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		sim := s.withAster()
		sim.SetFaults(func(r providertest.Request) (fault providertest.Fault) {
			if r.Attempt == 1 && len(r.Key)%2 == 0 {
				fault.Reply = rigtest.Page(http.StatusServiceUnavailable)
			}
			return fault
		})
		s.invoices.Strict = true
		other := *s
		processes := []*shop{s.open(), other.open()}
		together(16, func(i int) {
			_, err := processes[i%2].sell(order{ID: strconv.Itoa(i)})
			assert.NoError(t, err)
		})
		require.Len(t, sim.Documents(), 16)
		for i, d := range sim.Documents() {
			assert.Equal(t, strconv.Itoa(i+1), d.Number)
		}
	})
}

// outage is a provider with no network, for tests on a fake clock. It is down
// until the given time, and keeps what it is sent.
func outage(until time.Time, got *[]steps.Request) steps.Provider {
	return steps.Provider{
		Name: "fake",
		Destination: func(r steps.Request) steps.Destination {
			return steps.Destination{Endpoint: "fake", Key: r.Key.String()}
		},
		Send: func(_ context.Context, r steps.Request) (steps.Receipt, error) {
			if left := time.Until(until); left > 0 {
				return steps.Receipt{}, saga.Later(left, errors.New("down for maintenance"))
			}
			*got = append(*got, r)
			return steps.Receipt{}, nil
		},
	}
}

// openSlowly is open for a test in which days pass.
func openSlowly(t *testing.T, s *shop) {
	s.ctx, s.issue = t.Context(), steps.Issue(order.key, s.orders()).Saga("issue")
	s.annul = steps.Annul(s.annulments()).Saga("annul")
	s.engine = rigtest.Must(saga.New(saga.Config{Store: s.store, Poll: time.Minute}, s.issue, s.annul))
	s.ledger = steps.NewLedger(s.engine)
	go s.engine.Work(s.ctx)
	t.Cleanup(func() { require.NoError(t, s.engine.Stop(context.Background())) })
}

func TestADocumentKeepsItsDateAndYearInTheSeriesZone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 1, 1, 30, 0, 0, time.UTC))) // 01:30 on 1 January in UTC is 19:30 on 31 December in Costa Rica
		var got []steps.Request
		s := newShop(t, memory.New())
		s.provider, s.write, s.invoices.Yearly = outage(time.Now().Add(20*time.Hour), &got), writeComprobante, costarica.Zone
		openSlowly(t, s)

		old := s.sold("1")
		assert.Equal(t, "2026-1", old.Number)
		assert.Equal(t, "506311226", old.Clave[:9])
		assert.Contains(t, string(got[0].Body), "2026-12-31T19:30:00-06:00")

		assert.Equal(t, "2027-1", s.sold("2").Number)
		assert.Equal(t, []steps.Book{{Series: "invoices", Year: 2026, Last: 1}, {Series: "invoices", Year: 2027, Last: 1}}, rigtest.Must(s.ledger.Books(s.ctx)))
	})
}

func TestADocumentIsListedBeforeItsFilingDeadlineAndFlaggedAfter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var got []steps.Request
		s, began := newShop(t, memory.New()), time.Now()
		s.provider, s.invoices.FileWithin = outage(began.Add(50*time.Hour), &got), 48*time.Hour
		openSlowly(t, s)
		dueSoon := func() (numbers []string) {
			for entry, err := range s.ledger.Unfiled(s.ctx, time.Time{}, time.Now().Add(6*time.Hour)) {
				require.NoError(t, err)
				numbers = append(numbers, entry.Number)
			}
			return numbers
		}

		handle := start(s, s.issue, order{ID: "1"})
		time.Sleep(41 * time.Hour)
		assert.Empty(t, dueSoon())
		time.Sleep(2 * time.Hour)
		assert.Equal(t, []string{"1"}, dueSoon())
		time.Sleep(6 * time.Hour)
		assert.Equal(t, []string{"1"}, dueSoon(), "it stays listed once it is overdue")

		assert.True(t, s.result(handle).Late)
		assert.WithinDuration(t, began, s.entry(keys.Order("1")).At, 0)
		assert.Empty(t, dueSoon())
	})
}
