package saga_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
)

// service is the other side of a step, which counts its requests.
type service struct {
	answer   func(ctx context.Context, id string) error
	requests atomic.Int64
	mu       sync.Mutex
	served   []string
}

func (s *service) saga(name string, limit saga.Limit) *saga.Saga[string, string] {
	return chain(name, step{Name: "send", Limit: limit, Do: func(ctx context.Context, _ *saga.Call, id string) (string, error) {
		if s.requests.Add(1); s.answer != nil {
			if err := s.answer(ctx, id); err != nil {
				return "", err
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.served = append(s.served, id)
		return id, nil
	}})
}

func (s *service) done() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.served)
}

func takes(d time.Duration) func(context.Context, string) error {
	return func(ctx context.Context, _ string) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// failsUntil gives err until a time.
func failsUntil(back time.Time, err error) func(context.Context, string) error {
	return func(context.Context, string) error {
		if time.Now().Before(back) {
			return err
		}
		return nil
	}
}

func (w *world) backlog(p *process, s *saga.Saga[string, string], tenant string, n int, options ...saga.StartOption) {
	for i := range n {
		_, err := s.Start(saga.WithTenant(w.ctx, tenant), p.Engine, fmt.Sprint(tenant, i), options...)
		require.NoError(w, err)
	}
}

func (w *world) queues(p *process) []saga.Queue {
	queues, err := p.Queues(w.ctx)
	require.NoError(w, err)
	return queues
}

var (
	account    = saga.Limit{Name: "account", Concurrency: 8}
	errRefused = saga.Later(0, errors.New("connection refused"))
)

// atTwoSizes runs a test with n and with ten times as many.
func atTwoSizes(t *testing.T, n int, test func(w *world, n int)) {
	for _, n := range []int{n, 10 * n} {
		t.Run(fmt.Sprint(n), func(t *testing.T) { inWorld(t, func(w *world) { test(w, n) }) })
	}
}

func TestAnOutageCostsARequestAMinuteAndEndsByItself(t *testing.T) {
	for _, n := range []int{1, 30, 300} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			inWorld(t, func(w *world) {
				back := time.Now().Add(9 * time.Hour)
				other := &service{answer: failsUntil(back, errRefused)}
				s := other.saga("s", account)
				a, b := w.boot(s), w.boot(s)
				w.backlog(a, s, "", n)
				w.pass(time.Hour)
				requests, loads := other.requests.Load(), a.link.loads.Load()+b.link.loads.Load()
				w.pass(time.Hour)
				assert.InDelta(w, 60, other.requests.Load()-requests, 15)
				assert.Less(w, a.link.loads.Load()+b.link.loads.Load()-loads, int64(4*75), "the runs that are not probes stay asleep")
				held := w.queues(b)[0]
				assert.Contains(w, held.Why, "connection refused")
				assert.False(w, held.Held.IsZero())
				assert.InDelta(w, n, held.Runs, 3)

				w.pass(time.Until(back) + 3*time.Minute)
				assert.Len(w, other.done(), n)
				assert.Empty(w, w.queues(a))
			})
		})
	}
}

func TestRunsBehindCallsThatHangAreNotRead(t *testing.T) {
	atTwoSizes(t, 60, func(w *world, n int) {
		other := &service{answer: takes(time.Hour)}
		s := other.saga("s", account)
		p := w.boot(s)
		w.backlog(p, s, "", n)
		w.pass(50 * time.Second)
		assert.Equal(w, []int64{8, 0}, []int64{other.requests.Load(), p.link.loads.Load()})
		assert.Equal(w, int64(n-8), w.queues(p)[0].Runs)

		waiting, err := p.List(w.ctx, saga.Filter{States: []saga.State{saga.Waiting}, Limit: 1})
		require.NoError(w, err)
		assert.Equal(w, []string{"account", "a place in the queue account"}, []string{waiting[0].Queue, waiting[0].Waits})
		assert.ErrorContains(w, p.Retry(w.ctx, "s", waiting[0].Key, operator), "waits for a place in the queue account")
		require.NoError(w, p.Cancel(w.ctx, "s", waiting[0].Key, operator))
		h, err := s.Get(w.ctx, p.Engine, waiting[0].Key)
		require.NoError(w, err)
		_, err = h.Wait(w.ctx)
		require.ErrorIs(w, err, saga.ErrCancelled)
	})
}

func TestABacklogDrainsAtFullSpeedAfterASlowSpell(t *testing.T) {
	atTwoSizes(t, 200, func(w *world, n int) {
		fast := time.Now().Add(4 * time.Second)
		other := &service{answer: func(ctx context.Context, id string) error {
			return takes(max(time.Until(fast), 8*time.Millisecond))(ctx, id)
		}}
		s := other.saga("s", account)
		p := w.boot(s)
		w.backlog(p, s, "", n)
		w.pass(time.Until(fast) + time.Duration(n)*time.Millisecond*11/10)
		assert.Len(w, other.done(), n)
		assert.LessOrEqual(w, p.link.loads.Load(), int64(n), "each is read once")
	})
}

func TestAnotherTenantAndAHigherPriorityGoNext(t *testing.T) {
	for name, options := range map[string][]saga.StartOption{"in a queue": nil, "among the due": {saga.At(time.Date(2000, 1, 1, 0, 0, 1, 0, time.UTC))}} {
		t.Run(name, func(t *testing.T) {
			atTwoSizes(t, 100, func(w *world, n int) {
				other := &service{answer: takes(time.Second)}
				s := other.saga("s", saga.Limit{Name: "account", Concurrency: 2})
				p := w.bootWith(saga.Config{MaxRuns: 16}, s)
				w.backlog(p, s, "large", n, options...)
				w.pass(5500 * time.Millisecond)
				before := len(other.done())
				w.backlog(p, s, "small", 1)
				_, err := s.Start(saga.WithTenant(w.ctx, "large"), p.Engine, "till", saga.Priority(1))
				require.NoError(w, err)
				w.pass(4 * time.Second)
				assert.Subset(w, other.done()[before:], []string{"small0", "till"})
			})
		})
	}
}

func TestCallsThatHangLeaveRoomForOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		other := &service{answer: func(ctx context.Context, id string) error {
			if strings.HasPrefix(id, "hangs") {
				return takes(time.Hour)(ctx, id)
			}
			return nil
		}}
		var all []saga.Definition
		var sagas []*saga.Saga[string, string]
		for i := range 4 {
			s := other.saga(fmt.Sprint("s", i), saga.Limit{Name: fmt.Sprint("account ", i), Concurrency: 32})
			all, sagas = append(all, s), append(sagas, s)
		}
		p := w.bootWith(saga.Config{MaxRuns: 64}, all...)
		for _, s := range sagas[:3] {
			w.backlog(p, s, "hangs", 40)
		}
		w.pass(10 * time.Second)
		w.backlog(p, sagas[0], "same queue", 1)
		w.backlog(p, sagas[3], "other queue", 1)
		w.pass(time.Second)
		assert.ElementsMatch(w, []string{"same queue0", "other queue0"}, other.done())
	})
}

func TestARateHoldsAcrossProcesses(t *testing.T) {
	atTwoSizes(t, 5, func(w *world, rate int) {
		other := &service{}
		s := other.saga("s", saga.Limit{Rate: float64(rate)})
		for i := range 3 {
			w.backlog(w.boot(s), s, fmt.Sprint("tenant ", i), 10*rate)
		}
		w.pass(20 * time.Second)
		assert.InEpsilon(w, 20*rate, other.requests.Load(), 0.05)
	})
}

func TestLostRepliesAndBadDocumentsSlowNoOthers(t *testing.T) {
	t.Run("lost replies", func(t *testing.T) {
		inWorld(t, func(w *world) {
			other := &service{}
			other.answer = func(_ context.Context, _ string) error {
				if other.requests.Load()%2 == 0 {
					return errLost
				}
				return nil
			}
			s := other.saga("s", saga.Limit{Name: "account", Concurrency: 1})
			w.backlog(w.boot(s), s, "", 400)
			synctest.Wait()
			assert.Len(w, other.done(), 200)
		})
	})
	t.Run("bad documents", func(t *testing.T) {
		inWorld(t, func(w *world) {
			other := &service{answer: func(_ context.Context, id string) error {
				if strings.HasPrefix(id, "bad") {
					return errLost
				}
				return nil
			}}
			s := other.saga("s", account)
			p := w.boot(s)
			w.backlog(p, s, "bad", 10)
			for i := range 5 {
				w.pass(time.Hour)
				w.backlog(p, s, fmt.Sprint("good", i), 30)
				synctest.Wait()
				assert.Len(w, other.done(), 30*(i+1))
			}
		})
	})
}

func TestRunsThatParkedForCredentialsResumeByThemselves(t *testing.T) {
	inWorld(t, func(w *world) {
		back := time.Now().Add(10 * time.Hour)
		other := &service{answer: failsUntil(back, &saga.Error{Kind: saga.KindParked, Code: "credentials_refused", Holds: true})}
		s := other.saga("s", account)
		var told atomic.Int64
		p := w.bootWith(saga.Config{Notify: func(context.Context, saga.Info) { told.Add(1) }}, s)
		parked(w, p, s, "credentials_refused")
		w.backlog(p, s, "", 100)
		w.pass(time.Until(back) - time.Minute)
		assert.Less(w, other.requests.Load(), int64(75*10))
		assert.LessOrEqual(w, told.Load(), int64(101), "a run that parks again is no news")
		w.pass(3 * time.Minute)
		assert.Len(w, other.done(), 101)
	})
}

func TestARequestedDelayHoldsEveryProcess(t *testing.T) {
	inWorld(t, func(w *world) {
		other := &service{answer: failsUntil(time.Now().Add(time.Second), saga.Later(time.Hour, nil))}
		s := other.saga("s", account)
		start(w, w.boot(s), s)
		w.backlog(w.boot(s), s, "", 50)
		w.pass(59 * time.Minute)
		assert.Equal(w, int64(1), other.requests.Load())
		w.pass(2 * time.Minute)
		assert.Len(w, other.done(), 51)
	})
}

func TestAnOperatorPausesProbesAndResumesAQueue(t *testing.T) {
	inWorld(t, func(w *world) {
		other := &service{answer: failsUntil(time.Now().Add(2*time.Hour), saga.Later(24*time.Hour, nil))}
		s := other.saga("s", account)
		desk, worker := w.boot(), w.boot(s)
		require.ErrorIs(w, desk.ResumeQueue(w.ctx, "account", operator), saga.ErrState)
		require.NoError(w, desk.PauseQueue(w.ctx, "account", operator))
		require.ErrorContains(w, desk.PauseQueue(w.ctx, "account", colleague), "paused by on-call")
		w.backlog(worker, s, "", 1)
		w.pass(time.Hour)
		assert.Zero(w, other.requests.Load())
		assert.Equal(w, operator.By, w.queues(desk)[0].PausedBy)

		require.NoError(w, desk.ResumeQueue(w.ctx, "account", operator))
		w.pass(time.Minute)
		w.backlog(worker, s, "more", 5)
		w.pass(2 * time.Hour)
		assert.Equal(w, int64(1), other.requests.Load())
		require.NoError(w, desk.ProbeQueue(w.ctx, "account", operator))
		w.pass(time.Minute)
		assert.Len(w, other.done(), 5)
	})
}

func TestCallersWithoutWorkGetThroughAQueue(t *testing.T) {
	inWorld(t, func(w *world) {
		other := &service{answer: takes(3 * time.Second)}
		s := other.saga("s", saga.Limit{Name: "account", Concurrency: 1})
		parent := define("parent", s.Call)
		p := w.idle(saga.Config{}, s, parent)
		var callers sync.WaitGroup
		for i := range 10 {
			callers.Go(func() {
				_, err := []*saga.Saga[string, string]{s, parent}[i%2].Run(w.ctx, p.Engine, fmt.Sprint(i))
				assert.NoError(w, err)
			})
		}
		callers.Wait()
	})
}

func TestADeadlineParksARunThatWaitsInAQueue(t *testing.T) {
	inWorld(t, func(w *world) {
		s := (&service{}).saga("s", account)
		p := w.boot(s)
		require.NoError(w, p.PauseQueue(w.ctx, "account", operator))
		start(w, p, s, saga.Deadline(time.Now().Add(time.Hour)))
		parked(w, p, s, "deadline_passed")
	})
}

func TestABranchThatWaitsForASiblingCostsNoReplay(t *testing.T) {
	atTwoSizes(t, 30, func(w *world, n int) {
		turns := saga.Table[bool]{Name: "turns"}
		inTurn := saga.Step[int, int]{Name: "in-turn", Local: true, Do: func(_ context.Context, call *saga.Call, i int) (int, error) {
			return i, call.Update(func(tx *saga.Tx) error {
				// The last item goes first, so every other has to wait.
				if _, ready, err := turns.Get(tx, fmt.Sprint(i+1)); err != nil || !ready && i < n-1 {
					return cmp.Or(err, tx.Wait(time.Hour))
				}
				return turns.Put(tx, fmt.Sprint(i), true)
			})
		}}
		s := define("s", func(r *saga.Run, _ string) ([]int, error) {
			w.did("stretch")
			items := make([]int, n)
			for i := range items {
				items[i] = i
			}
			return saga.Each(r, "items", items, 4, strconv.Itoa, inTurn.Call)
		})
		assert.Len(w, mustRun(w, w.boot(s), s), n)
		assert.LessOrEqual(w, w.count("stretch"), 2)
	})
}

func (w *world) fanOut(n, parallel int, f func(*saga.Run, string) (string, error)) *saga.Saga[string, []string] {
	items := make([]string, n)
	for i := range items {
		items[i] = strconv.Itoa(i)
	}
	return define("fan", func(r *saga.Run, _ string) ([]string, error) {
		return saga.Each(r, "items", items, parallel, func(id string) string { return id }, f)
	})
}

func TestBranchesThatKeepFailingHoldUpNoOthers(t *testing.T) {
	hangs := step{Name: "hangs", Retry: saga.Retry{Max: time.Second}, Do: func(ctx context.Context, _ *saga.Call, id string) (string, error) {
		return "", takes(time.Hour)(ctx, id)
	}}
	t.Run("a later item", func(t *testing.T) {
		inWorld(t, func(w *world) {
			s := w.fanOut(4, 1, func(r *saga.Run, id string) (string, error) {
				if id == "3" {
					return w.step("good").Call(r, id)
				}
				return hangs.Call(r, id)
			})
			start(w, w.boot(s), s)
			w.pass(10 * time.Minute)
			assert.Equal(w, 1, w.count("good"))
		})
	})
	t.Run("an item that has parked", func(t *testing.T) {
		inWorld(t, func(w *world) {
			s := w.fanOut(3, 1, func(r *saga.Run, id string) (string, error) {
				if id == "0" {
					return w.step("parks", &saga.Error{Kind: saga.KindParked}).Call(r, id)
				}
				return hangs.Call(r, id)
			})
			start(w, w.bootWith(saga.Config{Notify: func(context.Context, saga.Info) { w.did("told") }}, s), s)
			w.pass(10 * time.Minute)
			assert.Equal(w, 1, w.count("told"))
		})
	})
}

func TestABranchHearsOfASiblingInAnotherFanOut(t *testing.T) {
	inWorld(t, func(w *world) {
		flags := saga.Table[bool]{Name: "flags"}
		waits := step{Name: "waits", Local: true, Do: func(_ context.Context, call *saga.Call, _ string) (string, error) {
			return "", call.Update(func(tx *saga.Tx) error {
				if _, set, err := flags.Get(tx, "go"); err != nil || set {
					return err
				}
				return tx.Wait(time.Hour)
			})
		}}
		sets := step{Name: "sets", Local: true, Do: func(_ context.Context, call *saga.Call, _ string) (string, error) {
			return "", call.Update(func(tx *saga.Tx) error { return flags.Put(tx, "go", true) })
		}}
		s := w.fanOut(2, 1, func(r *saga.Run, id string) (string, error) {
			if id == "1" {
				return sets.Call(r, id)
			}
			_, err := saga.Each(r, "inner", []string{"a"}, 1, strings.ToLower, waits.Call)
			return "", err
		})
		p := w.boot(s)
		start(w, p, s)
		w.pass(time.Second)
		assert.Equal(w, saga.Completed, w.inspect(p, "fan").State)
	})
}

func TestAFanOutKeepsItsPaceWhileTheBacklogHasNoSlot(t *testing.T) {
	inWorld(t, func(w *world) {
		send := step{Name: "send", Limit: saga.Limit{Name: "account", Concurrency: 1}, Do: func(ctx context.Context, _ *saga.Call, id string) (string, error) {
			defer w.did("sent")
			return id, takes(time.Second)(ctx, id)
		}}
		fan, single := w.fanOut(20, 2, send.Call), chain("single", send)
		p := w.bootWith(saga.Config{MaxRuns: 1}, fan, single)
		start(w, p, fan)
		w.pass(1500 * time.Millisecond)
		// An operator's action makes the process look for a backlog.
		require.NoError(w, p.PauseQueue(w.ctx, "account", operator))
		require.NoError(w, p.ResumeQueue(w.ctx, "account", operator))
		w.pass(20 * time.Second)
		assert.Equal(w, 20, w.count("sent"))
	})
}

func TestABacklogMovesAtOnceToTheNewNameOfItsQueue(t *testing.T) {
	inWorld(t, func(w *world) {
		before := (&service{answer: failsUntil(time.Now().Add(time.Hour), errRefused)}).saga("s", account)
		p := w.boot(before)
		w.backlog(p, before, "", 100)
		w.pass(10 * time.Minute)
		require.NoError(w, p.Stop(w.ctx))

		other := &service{answer: takes(10 * time.Second)}
		w.boot(other.saga("s", saga.Limit{Name: "new account", Concurrency: 100}))
		w.pass(90 * time.Second)
		assert.Len(w, other.done(), 100)
	})
}

func TestStepsThatShareANameKeepToItsStrictestLimit(t *testing.T) {
	for name, strict := range map[string]saga.Limit{"rate": {Name: "account", Rate: 1}, "concurrency": {Name: "account", Concurrency: 1}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				other := &service{answer: takes(time.Second)}
				limited, bare := other.saga("limited", strict), other.saga("bare", saga.Limit{Name: "account"})
				p := w.boot(limited, bare)
				mustRun(w, p, bare)
				mustRun(w, p, limited)
				w.backlog(p, bare, "", 50)
				w.pass(10500 * time.Millisecond)
				assert.Equal(w, int64(2+11), other.requests.Load())
			})
		})
	}
}

func TestARunWaitsForASlowRateInTheStore(t *testing.T) {
	inWorld(t, func(w *world) {
		other := &service{}
		s := other.saga("s", saga.Limit{Rate: 1.0 / 3600})
		p := w.boot(s)
		w.backlog(p, s, "", 1)
		synctest.Wait()
		start(w, p, s)
		w.pass(time.Minute)
		require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
		w.pass(time.Second)
		assert.Equal(w, saga.Cancelled, w.inspect(p, "s").State)

		w.backlog(p, s, "later", 2)
		for range 5 { // a restart uses none of the budget
			w.pass(10 * time.Minute)
			require.NoError(w, p.Stop(w.ctx))
			p = w.boot(s)
		}
		w.pass(8 * time.Minute)
		assert.Len(w, other.done(), 1)
		w.pass(2 * time.Minute)
		assert.Len(w, other.done(), 2)
		assert.LessOrEqual(w, p.link.loads.Load(), int64(3))
	})
}

func TestAQueueGrowsAsSoonAsAnotherLeavesItRoom(t *testing.T) {
	inWorld(t, func(w *world) {
		brief, slow := &service{answer: takes(2 * time.Second)}, &service{answer: takes(time.Hour)}
		a, b := brief.saga("a", saga.Limit{Name: "a"}), slow.saga("b", saga.Limit{Name: "b"})
		p := w.bootWith(saga.Config{MaxRuns: 64, Poll: time.Minute}, a, b)
		w.backlog(p, a, "", 32)
		synctest.Wait()
		w.backlog(p, b, "", 32)
		w.pass(1500 * time.Millisecond)
		require.Equal(w, int64(16), slow.requests.Load())
		w.pass(time.Second)
		assert.Equal(w, int64(32), slow.requests.Load())
	})
}
