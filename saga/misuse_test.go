package saga_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

func TestAnUndoNeverSendsAnAbandonedStepsInput(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		t.Run(fmt.Sprint("keyed=", keyed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				down := true
				post := step{Name: "post", Do: func(_ context.Context, _ *saga.Call, in string) (string, error) {
					if down {
						return "", saga.Later(time.Hour, errLost)
					}
					w.did(in)
					return in, nil
				}}
				if keyed {
					post.Key = func(string) keys.Key { return order }
				}
				reserve := w.step("reserve")
				reserve.UndoWith = func(r *saga.Run, _, _ string) error { _, err := post.Call(r, "refund 10"); return err }
				s := define("s", func(r *saga.Run, in string) (string, error) {
					if _, err := reserve.Call(r, in); err != nil {
						return "", err
					}
					return post.Call(r, "charge 90")
				})
				p := w.boot(s)
				start(w, p, s)
				down = false
				require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
				w.pass(2 * time.Hour)
				require.NotContains(w, w.log(), "charge 90", "state %s", w.inspect(p, "s").State)
			})
		})
	}
}

func TestARunDoesNotUndoWhatItSettledUnderAnothersKey(t *testing.T) {
	inWorld(t, func(w *world) {
		charge := w.undoable("charge")
		charge.Key = func(string) keys.Key { return order }
		a := define("a", func(r *saga.Run, in string) (string, error) {
			out, err := charge.Call(r, in)
			if err == nil {
				err = r.Sleep("z", time.Hour)
			}
			return out, err
		})
		b := chain("b", charge, w.step("ship", saga.Reject("no", errLost)))
		p := w.boot(a, b)
		start(w, p, a)
		parked(w, p, b, "key_held")
		require.NoError(w, p.Settle(w.ctx, "b", order, saga.Settlement{Step: 1, Result: json.RawMessage(`"charge:1042"`)}, operator))
		w.pass(2 * time.Hour)
		require.Zero(w, w.count("undo charge"), "a is %s, b is %s, %v", w.inspect(p, "a").State, w.inspect(p, "b").State, w.log())
	})
}

func TestNullIsNoResultToSettleWith(t *testing.T) {
	inWorld(t, func(w *world) {
		type receipt struct{ ID string }
		charge := saga.Step[string, receipt]{Name: "charge", Retry: saga.Retry{Attempts: 1}, Do: func(context.Context, *saga.Call, string) (receipt, error) { return receipt{}, errLost }}
		s := define("s", charge.Call)
		p := w.boot(s)
		parked(w, p, s, "outcome_unknown")
		var word saga.Settlement
		require.NoError(w, json.Unmarshal([]byte(`{"step":1,"attempts":1,"result":null}`), &word))
		require.NoError(w, p.Settle(w.ctx, "s", order, word, operator))
		w.pass(time.Hour)
		out, err := run(w, p, s)
		require.Error(w, err, "completed with %+v", out)
	})
}

func TestIgnoringErrorsInAGoroutineCausesNoPanic(t *testing.T) {
	inWorld(t, func(w *world) {
		mail := w.step("mail", errLost)
		mail.Key, mail.Private = keys.Order, true
		var died any
		s := define("s", func(r *saga.Run, _ string) (string, error) {
			done := make(chan error)
			go func() {
				var errs []error
				defer func() {
					if p := recover(); p != nil { // without this the process ends
						died = p
					}
					done <- errors.Join(errs...)
				}()
				for i := range 1100 {
					_, err := mail.Call(r, strconv.Itoa(i))
					errs = append(errs, err)
				}
			}()
			return "", <-done
		})
		start(w, w.boot(s), s)
		require.Nil(w, died)
	})
}

func TestConcurrentUseCannotBeSwallowed(t *testing.T) {
	inWorld(t, func(w *world) {
		fee, ship := w.step("fee"), w.step("ship")
		s := define("s", func(r *saga.Run, in string) (string, error) {
			_, err := step{Name: "outer", Do: func(context.Context, *saga.Call, string) (string, error) {
				_, _ = fee.Call(r, in)
				return "ok", nil
			}}.Call(r, in)
			if err != nil {
				return "", err
			}
			return ship.Call(r, in)
		})
		p := w.boot(s)
		parked(w, p, s, "concurrent_use")
		shipped := w.count("ship")
		require.NoError(w, p.Retry(w.ctx, "s", order, operator))
		w.pass(time.Minute)
		require.Zero(w, shipped, "after a retry: %s %v", w.inspect(p, "s").State, w.log())
	})
}

type cents int64

func (c cents) MarshalJSON() ([]byte, error) { return json.Marshal(float64(c) / 100) }

func TestAValueThatWouldComeBackChangedParks(t *testing.T) {
	inWorld(t, func(w *world) {
		charge := saga.Step[cents, string]{Name: "charge", Do: func(_ context.Context, _ *saga.Call, c cents) (string, error) {
			return strconv.Itoa(int(c)), nil
		}}
		s := define("s", func(r *saga.Run, _ string) (string, error) { return charge.Call(r, 1200) })
		parked(w, w.boot(s), s, "bad_step")
	})
}

type lenientOrder struct{ Total int }

func (o *lenientOrder) UnmarshalJSON(data []byte) error {
	type plain lenientOrder
	return json.Unmarshal(data, (*plain)(o))
}

func TestATypesOwnDecodingDropsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(r *saga.Run, _ string) (lenientOrder, error) {
			return saga.Signal[lenientOrder]{Name: "paid"}.Receive(r, 0)
		})
		p := w.boot(s)
		require.NoError(w, saga.Signal[struct{ Amount int }]{Name: "paid"}.Send(w.ctx, p.Engine, order, struct{ Amount int }{500}))
		out, err := run(w, p, s)
		require.Error(w, err, "completed with %+v", out)
	})
}

func TestTheJournalHasTheAttemptsRealDeadline(t *testing.T) {
	inWorld(t, func(w *world) {
		var given time.Time
		s := chain("s", step{Name: "send",
			Destination: func(*saga.Call, string) string { time.Sleep(5 * time.Second); return "x" },
			Do: func(ctx context.Context, _ *saga.Call, _ string) (string, error) {
				given, _ = ctx.Deadline()
				return "", nil
			}})
		p := w.boot(s)
		mustRun(w, p, s)
		for _, ev := range w.inspect(p, "s").Events {
			if ev.Type == "attempt" {
				require.Zero(w, given.Sub(ev.Due))
			}
		}
	})
}

func TestOnceTwiceInAnAttemptParks(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", step{Name: "book", Do: func(ctx context.Context, call *saga.Call, _ string) (out string, err error) {
			for _, entry := range []string{"debit", "credit"} {
				if out, err = saga.Once(ctx, call, w.store, func() (string, error) { w.did(entry); return entry, nil }); err != nil {
					return "", err
				}
			}
			return out, nil
		}})
		parked(w, w.boot(s), s, "bad_step")
	})
}

func TestAStepThatTheCodeNoLongerReachesIsNotSettled(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.step("old", errLost)
		old.Retry.Attempts = 1
		v1, v2 := chain("s", old), chain("s", w.step("new"))
		p := w.boot(v1)
		parked(w, p, v1, "outcome_unknown")
		p.kill()
		p = w.boot(v2)
		require.NoError(w, p.Retry(w.ctx, "s", order, operator))
		parked(w, p, v2, "drift")
		require.ErrorContains(w, p.Settle(w.ctx, "s", order, saga.Settlement{Step: 1, Attempts: 1}, operator), "deploy code that does")
	})
}

func TestAStaleSettlementIsRefusedAfterAResend(t *testing.T) {
	inWorld(t, func(w *world) {
		charge := w.step("charge", errLost, saga.Park("credentials", errLost))
		charge.Retry.Attempts = 1
		s := chain("s", charge)
		p := w.boot(s)
		parked(w, p, s, "outcome_unknown")
		require.NoError(w, p.Settle(w.ctx, "s", order, saga.Settlement{Step: 1, Attempts: 1}, saga.Action{By: "on-call", Why: "not there"}))
		w.pass(time.Hour)
		require.ErrorIs(w, p.Settle(w.ctx, "s", order, saga.Settlement{Step: 1, Result: json.RawMessage(`"x"`)}, saga.Action{By: "finance", Why: "there"}), saga.ErrState)
	})
}

func TestAnotherRunsParkLeavesAStepUnknown(t *testing.T) {
	inWorld(t, func(w *world) {
		inner := chain("inner", w.step("invoice", saga.Park("credentials", errLost)))
		outer := chain("outer", w.undoable("charge"), step{Name: "issue", Do: func(ctx context.Context, call *saga.Call, in string) (string, error) {
			return inner.Run(ctx, call.Engine(), in)
		}})
		p := w.boot(inner, outer)
		parked(w, p, outer, "credentials")
		require.NoError(w, p.Cancel(w.ctx, "outer", order, operator))
		w.pass(time.Hour)
		require.NoError(w, p.Retry(w.ctx, "inner", order, operator))
		w.pass(time.Hour)
		require.Zero(w, w.count("undo charge"), "outer %s, inner %s", w.inspect(p, "outer").State, w.inspect(p, "inner").State)
	})
}

func TestARejectionJoinedToATimeoutUndoesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.undoable("charge"), w.step("send", errors.Join(context.DeadlineExceeded, saga.Reject("no", errLost))))
		_, err := run(w, w.boot(s), s)
		require.Zero(w, w.count("undo charge"), "%v", err)
	})
}

func TestACancelStopsASpinOnAnInsertedStep(t *testing.T) {
	inWorld(t, func(w *world) {
		wait, check := w.step("wait", saga.Later(time.Hour, errLost)), w.step("check")
		check.Inserted = true
		turns := 0
		v1 := chain("s", wait)
		v2 := define("s", func(r *saga.Run, in string) (string, error) {
			for out, err := "", error(nil); out == "" && turns < 300_000; turns++ {
				if out, err = check.Call(r, in); err != nil {
					return "", err
				}
			}
			return wait.Call(r, in)
		})
		p := w.boot(v1)
		start(w, p, v1)
		p.kill()
		require.NoError(w, w.boot(v2).Cancel(w.ctx, "s", order, operator))
		w.pass(time.Minute)
		require.Less(w, turns, 300_000)
	})
}

func TestAFunctionsLaterHeedsTheDeadline(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(*saga.Run, string) (string, error) { return "", saga.Later(time.Hour, errLost) })
		p := w.boot(s)
		start(w, p, s, saga.Deadline(time.Now().Add(time.Minute)))
		w.pass(72 * time.Hour)
		require.Equal(w, saga.Parked, w.inspect(p, "s").State)
	})
}

func TestDoCannotChangeItsFrozenInput(t *testing.T) {
	inWorld(t, func(w *world) {
		var seen []int
		charge := saga.Step[[]int, string]{Name: "charge",
			Do: func(_ context.Context, _ *saga.Call, in []int) (string, error) {
				in[0] *= 100
				return "", &saga.Error{Kind: saga.KindDuplicate}
			},
			Find: func(_ context.Context, _ *saga.Call, in []int) (string, error) {
				seen = append(seen, in[0])
				return "ok", nil
			},
		}
		s := define("s", func(r *saga.Run, _ string) (string, error) { return charge.Call(r, []int{5}) })
		mustRun(w, w.boot(s), s)
		require.Equal(w, []int{5}, seen)
	})
}
