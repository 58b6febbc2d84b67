package saga_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

func TestTimersSurviveARestartAndAnEarlyWake(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(r *saga.Run, _ string) (time.Duration, error) {
			err := r.Sleep("grace", time.Hour)
			return time.Since(r.StartedAt()), err
		})
		a := w.boot(s)
		start(w, a, s, saga.At(time.Now().Add(time.Hour)))
		for range 2 {
			w.pass(40 * time.Minute)
			require.ErrorIs(w, a.Retry(w.ctx, "s", order, operator), saga.ErrState)
			_, err := w.store.Commit(w.ctx, []driver.Write{{Wake: []saga.RunID{w.inspect(a, "s").ID}}})
			require.NoError(w, err)
		}
		a.kill()
		assert.Equal(w, 2*time.Hour, mustRun(w, w.boot(s), s))
	})
}

var approval = saga.Signal[int]{Name: "approval"}

func TestADeadlineParksAndUndoesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(r *saga.Run, in string) (int, error) {
			_, _ = w.undoable("a").Call(r, in)
			return approval.Receive(r, 0)
		})
		p := w.boot(s)
		deadline := time.Now().Add(time.Hour)
		start(w, p, s, saga.Deadline(deadline))
		parked(w, p, s, "deadline_passed")
		assert.WithinDuration(w, deadline, time.Now(), time.Millisecond)
		require.NoError(w, approval.Send(w.ctx, p.Engine, order, 7))
		require.NoError(w, p.Retry(w.ctx, "s", order, operator))
		assert.Equal(w, 7, mustRun(w, p, s))
		assert.Equal(w, []string{"a"}, w.log())
	})
}

func TestSignals(t *testing.T) {
	s := define("s", func(r *saga.Run, _ string) (int, error) { return approval.Receive(r, time.Hour) })
	t.Run("early and twice", func(t *testing.T) {
		inWorld(t, func(w *world) {
			p := w.boot(s)
			require.NoError(w, approval.Send(w.ctx, p.Engine, order, 7))
			require.NoError(w, approval.Send(w.ctx, p.Engine, order, 7))
			require.ErrorIs(w, approval.Send(w.ctx, p.Engine, order, 8), saga.ErrConflict)
			assert.Equal(w, 7, mustRun(w, p, s))
		})
	})
	t.Run("from another process", func(t *testing.T) {
		inWorld(t, func(w *world) {
			p := w.boot(s)
			start(w, p, s)
			require.NoError(w, approval.Send(w.ctx, w.idle(saga.Config{}).Engine, order, 7))
			w.pass(6 * time.Second)
			assert.JSONEq(w, "7", string(w.inspect(p, "s").Result))
		})
	})
	t.Run("between the look and the wait", func(t *testing.T) {
		inWorld(t, func(w *world) {
			p, sender := w.idle(saga.Config{}, s), w.idle(saga.Config{})
			p.link.around = func(_ []driver.Write, commit func() ([]driver.Applied, error)) ([]driver.Applied, error) {
				assert.NoError(w, approval.Send(w.ctx, sender.Engine, order, 7))
				return commit()
			}
			began := time.Now()
			assert.Equal(w, 7, mustRun(w, p, s))
			assert.Less(w, time.Since(began), time.Second)
		})
	})
	t.Run("too late", func(t *testing.T) {
		inWorld(t, func(w *world) {
			began := time.Now()
			_, err := run(w, w.boot(s), s)
			require.ErrorIs(w, err, saga.ErrTimeout)
			assert.Equal(w, time.Hour, time.Since(began))
		})
	})
}

// runAll runs n orders at once, and returns how long they took.
func runAll(w *world, p *process, s *saga.Saga[string, string], n int) time.Duration {
	began := time.Now()
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() {
			_, err := s.Run(w.ctx, p.Engine, fmt.Sprint(i))
			assert.NoError(w, err)
		})
	}
	callers.Wait()
	return time.Since(began)
}

func TestConcurrencyIsLimitedAndTheLimitKeptBusy(t *testing.T) {
	inWorld(t, func(w *world) {
		var now atomic.Int64
		s := chain("s", step{Name: "post", Limit: saga.Limit{Concurrency: 4}, Do: func(context.Context, *saga.Call, string) (string, error) {
			assert.LessOrEqual(w, now.Add(1), int64(4))
			defer now.Add(-1)
			time.Sleep(200 * time.Millisecond)
			return "", nil
		}})
		assert.InEpsilon(w, 10*time.Second, runAll(w, w.boot(s), s, 200), 0.25)
	})
}

func TestRateIsLimited(t *testing.T) {
	inWorld(t, func(w *world) {
		post := w.step("post")
		post.Limit.Rate = 10
		s := chain("s", post)
		took := runAll(w, w.boot(s), s, 200)
		assert.GreaterOrEqual(w, took, 19900*time.Millisecond)
		assert.Less(w, took, 24*time.Second)
	})
}

func TestARequestedDelayHoldsBackTheWholeNamedLimit(t *testing.T) {
	inWorld(t, func(w *world) {
		invoice, note := w.step("invoice", saga.Later(time.Minute, nil)), w.step("note")
		invoice.Limit.Name, note.Limit.Name = "provider", "provider"
		first, held, free := chain("first", invoice), chain("held", note), chain("free", w.step("mail"))
		p := w.boot(first, held, free)
		start(w, p, first)
		assert.Zero(w, runAll(w, p, free, 5))
		assert.InEpsilon(w, time.Minute, runAll(w, p, held, 5), 0.01)
	})
}

func TestOneDeadDestinationStarvesNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		dead, live := chain("dead", w.step("dead", times(10_000, errHang)...)), chain("live", w.step("live"))
		p := w.bootWith(saga.Config{MaxRuns: 16}, dead, live)
		for i := range 100 {
			_, err := dead.Start(w.ctx, p.Engine, fmt.Sprint(i))
			require.NoError(w, err)
		}
		synctest.Wait()
		assert.Less(w, runAll(w, p, live, 50), time.Second)
	})
}

func TestATimerReachedTwiceParksRatherThanSkipTheWait(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(r *saga.Run, _ string) (bool, error) {
			_ = r.Sleep("week", time.Minute)
			return true, r.Sleep("week", time.Minute)
		})
		assert.Equal(w, "week", parked(w, w.boot(s), s, "key_repeated").Step)
	})
}
