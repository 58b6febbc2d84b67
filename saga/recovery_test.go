package saga_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

func TestAnotherProcessResendsTheFrozenInput(t *testing.T) {
	inWorld(t, func(w *world) {
		post := step{Name: "post", Do: func(ctx context.Context, call *saga.Call, body string) (string, error) {
			w.did(fmt.Sprint(call.Key, " ", body))
			if call.Attempt == 1 {
				<-ctx.Done()
			}
			assert.Equal(w, call.Attempt > 1, call.Unknown)
			return body, ctx.Err()
		}}
		s := define("s", func(r *saga.Run, in string) (string, error) {
			if _, err := w.step("number").Call(r, in); err != nil {
				return "", err
			}
			return post.Call(r, time.Now().UTC().Format(time.TimeOnly))
		})
		a := w.boot(s)
		start(w, a, s)
		a.kill()
		b := w.boot(s)
		w.pass(14 * time.Second)
		assert.Len(w, w.log(), 2, "the lease is respected")
		w.pass(2 * time.Second)
		assert.Equal(w, saga.Completed, w.inspect(b, "s").State)
		assert.Equal(w, []string{"number", "pedido-1042/6bf85471239bb685 00:00:00", "pedido-1042/6bf85471239bb685 00:00:00"}, w.log())
	})
}

func TestStoppingMidAttemptFailsAndUndoesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.undoable("a"), w.undoable("b", errHang))
		a := w.boot(s)
		h := start(w, a, s)
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		require.ErrorIs(w, a.Stop(ctx), context.DeadlineExceeded)
		_, err := h.Wait(w.ctx)
		require.ErrorIs(w, err, saga.ErrStopped)
		_, err = run(w, a, s)
		require.ErrorIs(w, err, saga.ErrStopped)

		require.NoError(w, a.Stop(w.ctx))
		report := w.inspect(a, "s")
		assert.Equal(w, saga.Waiting, report.State)
		assert.Equal(w, "unknown", report.Steps[1].State)
		began := time.Now()
		assert.Equal(w, "b:1042", mustRun(w, w.boot(s), s))
		assert.Less(w, time.Since(began), time.Second, "no lease has to lapse")
		assert.Equal(w, []string{"a", "b", "b"}, w.log())
	})
}

func slow(w *world, name string, d time.Duration) step {
	return step{Name: name, Do: func(context.Context, *saga.Call, string) (string, error) {
		w.did(name)
		time.Sleep(d)
		return name, nil
	}}
}

func TestStopLetsAnAttemptFinishAndStartsNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", slow(w, "a", 3*time.Second), w.step("b"))
		a := w.boot(s)
		start(w, a, s)
		require.NoError(w, a.Stop(w.ctx))
		assert.Equal(w, []string{"a"}, w.log())
		mustRun(w, w.boot(s), s)
		assert.Equal(w, []string{"a", "b"}, w.log())
	})
}

func TestAThawedOwnerWritesAndSendsNothing(t *testing.T) {
	for name, when := range map[string]int64{"frozen after writing its intent": 1, "frozen before writing a result": 2} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				build := func(who string) *saga.Saga[string, string] {
					first, second := w.step(who+" first"), w.step(who+" second")
					first.Name, second.Name = "first", "second"
					return chain("s", first, second)
				}
				sa, sb := build("A"), build("B")
				a, thaw := w.idle(saga.Config{}, sa), make(chan struct{})
				a.link.around = func(_ []driver.Write, commit func() ([]driver.Applied, error)) ([]driver.Applied, error) {
					n := a.link.commits.Load()
					if n == 2 && when == 2 {
						<-thaw
					}
					applied, err := commit()
					if n == 1 && when == 1 {
						<-thaw
					}
					return applied, err
				}
				result := make(chan string)
				go func() {
					out, _ := run(w, a, sa)
					result <- out
				}()
				synctest.Wait()
				b := w.boot(sb)
				assert.Equal(w, "B second:1042", mustRun(w, b, sb))
				effects, history := w.log(), w.inspect(b, "s")

				close(thaw)
				assert.Equal(w, "B second:1042", <-result)
				assert.Equal(w, effects, w.log())
				assert.Equal(w, history, w.inspect(b, "s"))
			})
		})
	}
}

func TestAHealthyLongStepKeepsItsOwner(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", slow(w, "a", 50*time.Second))
		a := w.boot(s)
		w.boot(s)
		mustRun(w, a, s)
		assert.Equal(w, []string{"a"}, w.log())
	})
}

func TestAStepThatIgnoresItsTimeoutShowsAsStuck(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", slow(w, "a", time.Hour), w.step("b"))
		p := w.boot(s)
		began := time.Now()
		assert.True(w, parked(w, p, s, "stuck").Unknown)
		assert.Less(w, time.Since(began), 90*time.Second)
		commits := p.link.commits.Load()
		w.pass(2 * time.Hour)
		assert.Equal(w, commits, p.link.commits.Load(), "no renewal, and no late result")

		require.NoError(w, p.Settle(w.ctx, "s", order, saga.Settlement{Step: 1, Result: []byte(`"by hand"`)}, operator))
		mustRun(w, p, s)
		assert.Equal(w, []string{"a", "b"}, w.log())
	})
}

var next = saga.Step[string, int64]{Name: "number", Key: keys.Order, Local: true,
	Do: func(_ context.Context, call *saga.Call, _ string) (int64, error) {
		var n *int64
		err := call.Update(func(tx *saga.Tx) (err error) {
			n, err = tx.Next("invoices", call.Key.String(), 3)
			return err
		})
		if err != nil {
			return 0, saga.Park("no_number", err)
		}
		return *n, nil
	}}

func TestALostAcknowledgementRepeatsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(r *saga.Run, in string) (int64, error) {
			n, err := next.Call(r, in)
			if err == nil {
				_, err = w.step("post").Call(r, in)
			}
			return n, err
		})
		p := w.idle(saga.Config{}, s)
		p.link.around = func(_ []driver.Write, commit func() ([]driver.Applied, error)) ([]driver.Applied, error) {
			applied, err := commit()
			if err == nil && applied[0].Err == nil {
				return nil, errDown
			}
			return applied, err
		}
		assert.EqualValues(w, 1, mustRun(w, p, s))
		assert.Equal(w, []string{"post"}, w.log())
		_, last, err := p.Numbers(w.ctx, saga.NumberQuery{Sequence: "invoices"})
		require.NoError(w, err)
		assert.EqualValues(w, 1, last)
	})
}

func TestAResultInHandOutlastsAnOutageOfTheStore(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", slow(w, "a", time.Second), w.step("b"))
		p := w.idle(saga.Config{}, s)
		h := start(w, p, s)
		p.link.Cut()
		w.pass(5 * time.Minute)
		assert.Equal(w, []string{"a"}, w.log())
		p.link.Restore()
		_, err := h.Wait(w.ctx)
		require.NoError(w, err)
		assert.Equal(w, []string{"a", "b"}, w.log())
	})
}

func TestARunThatKeepsKillingItsProcessIsParked(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", step{Name: "poison", Do: func(context.Context, *saga.Call, string) (string, error) {
			if w.did("poison"); len(w.log()) <= 20 {
				runtime.Goexit() // as a crash does, it leaves the lease to lapse
			}
			return "cured", nil
		}})
		p := w.boot(s)
		parked(w, p, s, "crash_loop")
		w.pass(time.Hour)
		assert.Len(w, w.log(), 20)
		require.NoError(w, p.Retry(w.ctx, "s", order, operator))
		assert.Equal(w, "cured", mustRun(w, p, s))
	})
}

func TestDeploys(t *testing.T) {
	inserted := func(s step) step { s.Inserted = true; return s }
	for name, c := range map[string]struct {
		steps func(w *world) []step
		log   []string
		names []string // in the cause, if it parks
	}{
		"appending a step": {func(w *world) []step { return []step{w.undoable("a"), w.step("b"), w.step("c")} }, []string{"b", "c"}, nil},
		"a declared insertion": {
			func(w *world) []step { return []step{w.undoable("a"), inserted(w.step("x")), w.step("b")} }, []string{"x", "b"}, nil},
		"an undeclared insertion": {
			func(w *world) []step { return []step{w.undoable("a"), w.step("x"), w.step("b")} }, nil, []string{"step x", "step b"}},
		"a rename":                    {func(w *world) []step { return []step{w.undoable("a"), w.step("b2")} }, nil, []string{"step b2", "step b "}},
		"dropping an unknown outcome": {func(w *world) []step { return []step{w.undoable("a")} }, nil, []string{"step b"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				old := chain("s", w.undoable("a"), w.step("b", errLost))
				a := w.boot(old)
				start(w, a, old)
				require.NoError(w, a.Stop(w.ctx))

				s := chain("s", c.steps(w)...)
				b := w.boot(s)
				if c.names == nil {
					mustRun(w, b, s)
				}
				for _, name := range c.names {
					assert.Contains(w, parked(w, b, s, "drift").Message, name)
				}
				assert.Equal(w, append([]string{"a", "b"}, c.log...), w.log())
			})
		})
	}
}

func TestOneStepAndKeyTwiceWithOtherInputParks(t *testing.T) {
	inWorld(t, func(w *world) {
		post := w.step("post")
		s := define("s", func(r *saga.Run, _ string) (bool, error) {
			for _, invoice := range []string{"first", "first", "second"} {
				if _, err := post.Call(r, invoice); err != nil {
					return false, err
				}
			}
			return true, nil
		})
		parked(w, w.boot(s), s, "key_repeated")
		assert.Len(w, w.log(), 1)
	})
}

func TestASagaThatNobodyRegistersIsListedAsSuch(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.step("a"))
		worker, console := w.boot(s), w.idle(saga.Config{})
		start(w, worker, s, saga.At(time.Now().Add(time.Hour)))
		w.pass(5 * time.Minute)
		assert.False(w, w.inspect(console, "s").Unregistered)
		worker.kill()
		w.pass(2 * time.Minute)
		runs, err := console.List(w.ctx, saga.Filter{})
		require.NoError(w, err)
		assert.True(w, runs[0].Unregistered)
	})
}

func TestACancelPassesOverAnInsertedStep(t *testing.T) {
	inWorld(t, func(w *world) {
		old := chain("s", w.undoable("a"), w.undoable("b"), w.step("c", saga.Park("credentials", nil)))
		a := w.boot(old)
		parked(w, a, old, "credentials")
		a.kill()
		x := w.undoable("x")
		x.Inserted = true
		s := chain("s", w.undoable("a"), x, w.undoable("b"), w.step("c"))
		b := w.boot(s)
		require.NoError(w, b.Cancel(w.ctx, "s", order, operator))
		_, err := run(w, b, s)
		require.ErrorIs(w, err, saga.ErrCancelled)
		assert.Equal(w, []string{"a", "b", "c", "undo b", "undo a"}, w.log())
	})
}
