package saga_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

func TestThreeStepsTakeFourCommitsAndAReplayNone(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.step("a"), w.step("b"), w.step("c"))
		p := w.idle(saga.Config{}, s)
		began := time.Now()
		assert.Equal(w, "c:1042", mustRun(w, p, s))
		assert.Equal(w, began, time.Now(), "no polling delay")

		h := start(w, p, s)
		out, err := h.Wait(w.ctx)
		require.NoError(w, err)
		assert.Equal(w, "c:1042", out)
		assert.True(w, h.Replayed())
		assert.Equal(w, []string{"a", "b", "c"}, w.log())
		assert.EqualValues(w, 4, p.link.commits.Load())
		assert.Zero(w, p.link.loads.Load(), "a replay loads no journal")
	})
}

func TestCallersInTwoProcessesShareOneExecution(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", step{Name: "post", Do: func(context.Context, *saga.Call, string) (string, error) {
			w.did("post")
			time.Sleep(40 * time.Second)
			return "issued", nil
		}})
		processes := []*process{w.boot(s), w.boot(s)}
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				out, err := run(w, processes[i%2], s)
				assert.NoError(w, err)
				assert.Equal(w, "issued", out)
			})
		}
		callers.Wait()
		assert.Equal(w, []string{"post"}, w.log())
	})
}

func TestStartsDuringARecoverySweepHaveOneOwner(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(r *saga.Run, id string) (string, error) { return w.step(id).Call(r, id) })
		a, b := w.idle(saga.Config{}, s), w.idle(saga.Config{}, s)
		var callers sync.WaitGroup
		for i := range 100 {
			callers.Go(func() {
				_, err := s.Run(w.ctx, a.Engine, fmt.Sprint(i), saga.At(time.Now().Add(time.Duration(i%2))))
				assert.NoError(w, err)
			})
			if i == 50 {
				go a.Work(w.ctx)
				go b.Work(w.ctx)
			}
		}
		callers.Wait()
		for i := range 100 {
			assert.Equal(w, 1, w.count(fmt.Sprint(i)))
		}
	})
}

type sale struct {
	ID    string
	Total int
	Lines map[string]any
}

func TestAKeyWithOtherInputIsAConflict(t *testing.T) {
	inWorld(t, func(w *world) {
		s := saga.Define("s", func(o sale) keys.Key { return keys.Order(o.ID) },
			func(r *saga.Run, o sale) (int, error) { return o.Total, r.Sleep("pause", time.Minute) })
		p := w.boot(s)
		first := sale{"1042", 100, map[string]any{"a": 1, "b": 2, "c": 3}}
		_, err := s.Start(w.ctx, p.Engine, first)
		require.NoError(w, err)

		for _, when := range []string{"while it runs", "after it ends"} {
			_, err = s.Run(w.ctx, p.Engine, sale{"1042", 120, first.Lines})
			require.ErrorIs(w, err, saga.ErrConflict, when)
			assert.NotErrorIs(w, err, saga.ErrParked)
			total, err := s.Run(w.ctx, p.Engine, sale{"1042", 100, map[string]any{"c": 3, "b": 2, "a": 1}})
			require.NoError(w, err)
			assert.Equal(w, 100, total)
		}
	})
}

func TestAnyInputReplaysTheFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		s := saga.Define("s", func(string) keys.Key { return order }, func(_ *saga.Run, why string) (string, error) { return why, nil })
		s.AnyInput = true
		p := w.boot(s)
		for _, why := range []string{"first", "second"} {
			out, err := s.Run(w.ctx, p.Engine, why)
			require.NoError(w, err)
			assert.Equal(w, "first", out)
		}
	})
}

func TestTenantsShareNoKey(t *testing.T) {
	inWorld(t, func(w *world) {
		post := step{Name: "post", Key: keys.Order, Do: func(ctx context.Context, _ *saga.Call, _ string) (string, error) {
			return saga.TenantFrom(ctx), nil
		}}
		s := chain("s", post)
		p := w.boot(s)
		for _, tenant := range []string{"", "acme", "Acme"} {
			ctx := saga.WithTenant(w.ctx, tenant)
			out, err := s.Run(ctx, p.Engine, "1042")
			require.NoError(w, err)
			assert.Equal(w, tenant, out)
			runs, err := p.List(ctx, saga.Filter{})
			require.NoError(w, err)
			assert.Len(w, runs, 1)
		}
		_, err := s.Run(saga.WithTenant(w.ctx, "a\x1fb"), p.Engine, "1042")
		assert.ErrorContains(w, err, "control character")
	})
}

func TestBadStartsAreRefusedBeforeAnythingIsStored(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.step("a"))
		s.Check = func(id string) error {
			if id == "0" {
				return errors.New("order 0 is a draft")
			}
			return nil
		}
		p := w.boot(s)
		for _, id := range []string{"", "  ", "a\x00b", "\xff", strings.Repeat("x", 300)} {
			_, err := s.Run(w.ctx, p.Engine, id)
			assert.ErrorIs(w, err, keys.ErrInvalid, "%q", id)
		}
		_, err := s.Run(w.ctx, p.Engine, "0")
		assert.ErrorContains(w, err, "is a draft")
		_, err = s.Run(w.ctx, p.Engine, "1", saga.Label("", "x"))
		assert.ErrorContains(w, err, "label has no name")
		_, err = s.Run(w.ctx, p.Engine, "1", saga.In(w.store))
		assert.ErrorContains(w, err, "use Start")
		_, err = run(w, p, chain("other", w.step("a")))
		assert.ErrorContains(w, err, "not given to this engine")
		_, err = s.Get(w.ctx, p.Engine, order)
		assert.ErrorIs(w, err, saga.ErrNotFound)
		assert.Zero(w, p.link.commits.Load())
	})
}

func TestWrongDefinitionsAreNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		for want, sagas := range map[string][]saga.Definition{
			"has no name":         {chain(" ")},
			"two sagas are named": {chain("s"), chain("s")},
			"function is nil":     {saga.Define[string, string]("s", keys.Order, nil)},
			"Define did not make": {(*saga.Saga[string, string])(nil)},
		} {
			_, err := saga.New(saga.Config{Store: w.store}, sagas...)
			assert.ErrorContains(w, err, want)
		}
		_, err := saga.New(saga.Config{})
		assert.ErrorContains(w, err, "Store is nil")

		badKey := w.step("a")
		badKey.Key = func(string) keys.Key { return keys.Order("") }
		for want, bad := range map[string]step{"no Do": {Name: "a"}, "no name": w.step(""), "blank": badKey} {
			s := chain(want, bad)
			assert.Contains(w, parked(w, w.boot(s), s, "bad_step").Message, want)
		}
		assert.Empty(w, w.log())
	})
}

func TestACallerThatGivesUpLeavesTheRunGoing(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.undoable("a"), w.step("b", saga.Later(time.Minute, errLost)))
		p := w.boot(s)
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		_, err := s.Run(ctx, p.Engine, "1042")
		require.ErrorIs(w, err, context.DeadlineExceeded)
		w.pass(2 * time.Minute)
		assert.Equal(w, saga.Completed, w.inspect(p, "s").State)
		assert.Equal(w, []string{"a", "b", "b"}, w.log())
	})
}

func TestRunsAreBoundedAndTheRestWait(t *testing.T) {
	inWorld(t, func(w *world) {
		release := make(chan struct{})
		s := define("s", func(*saga.Run, string) (bool, error) {
			w.did("entered")
			<-release
			return true, nil
		})
		p := w.bootWith(saga.Config{MaxRuns: 3}, s)
		for i := range 10 {
			_, err := s.Start(w.ctx, p.Engine, fmt.Sprint(i))
			require.NoError(w, err)
		}
		synctest.Wait()
		assert.Len(w, w.log(), 3)

		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		_, err := s.Run(ctx, p.Engine, "blocked")
		require.ErrorIs(w, err, context.DeadlineExceeded)
		close(release)
		synctest.Wait()
		assert.Len(w, w.log(), 10)
	})
}

func TestStartReportsAStoreThatIsDown(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.step("a"))
		p := w.boot(s)
		p.link.Cut()
		_, err := run(w, p, s)
		require.ErrorIs(w, err, errDown)
		assert.Empty(w, w.log(), "nothing is sent before it is written")
		p.link.Restore()
		assert.Equal(w, "a:1042", mustRun(w, p, s))
	})
}
