package saga_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
)

var colleague = saga.Action{By: "finance", Why: "a complaint"}

// inDoubt leaves a charge unknown and parked, and returns an engine that runs nothing.
func inDoubt(w *world) (desk *process, s *saga.Saga[string, string]) {
	charge := w.step("charge", errLost)
	charge.Retry.Attempts = 1
	s = chain("s", charge)
	worker := w.boot(s)
	parked(w, worker, s, "outcome_unknown")
	worker.kill()
	return w.boot(), s
}

func TestAnActionIsRefusedAfterOneThatItDidNotSee(t *testing.T) {
	settle := func(result string) func(*world, *process, saga.Action) error {
		return func(w *world, p *process, by saga.Action) error {
			word := saga.Settlement{Step: 1, Attempts: 1}
			if result != "" {
				word.Result = []byte(result)
			}
			return p.Settle(w.ctx, "s", order, word, by)
		}
	}
	actions := map[string]func(*world, *process, saga.Action) error{
		"retry":          func(w *world, p *process, by saga.Action) error { return p.Retry(w.ctx, "s", order, by) },
		"cancel":         func(w *world, p *process, by saga.Action) error { return p.Cancel(w.ctx, "s", order, by) },
		"happened":       settle(`"ch_1"`),
		"did not happen": settle(""),
	}
	for first, a := range actions {
		for second, b := range actions {
			t.Run(first+" then "+second, func(t *testing.T) {
				inWorld(t, func(w *world) {
					desk, s := inDoubt(w)
					stale := colleague
					stale.Version = w.inspect(desk, "s").Version
					require.NoError(w, a(w, desk, operator))
					refused := func(by saga.Action) {
						err := b(w, desk, by)
						require.ErrorIs(w, err, saga.ErrState)
						assert.ErrorContains(w, err, operator.By)
					}
					refused(colleague)
					refused(stale)
					w.boot(s)
					w.pass(time.Hour)
					refused(stale)
				})
			})
		}
	}
}

func TestOneOfManyRacingOperatorsWins(t *testing.T) {
	inWorld(t, func(w *world) {
		desk, _ := inDoubt(w)
		var won atomic.Int64
		var all sync.WaitGroup
		for i := range 30 {
			all.Go(func() {
				by, p := saga.Action{By: fmt.Sprint("desk ", i), Why: "a race", Version: 1}, w.boot()
				act := []func() error{
					func() error { return p.Cancel(w.ctx, "s", order, by) },
					func() error { return p.Retry(w.ctx, "s", order, by) },
					func() error { return p.Settle(w.ctx, "s", order, saga.Settlement{Step: 1, Attempts: 1}, by) },
				}[i%3]
				if act() == nil {
					won.Add(1)
				}
			})
		}
		all.Wait()
		assert.Equal(w, []int{1, 2}, []int{int(won.Load()), w.inspect(desk, "s").Version})
	})
}

func TestAWordThatDidNotFitIsNotContradictedUnseen(t *testing.T) {
	inWorld(t, func(w *world) {
		desk, s := inDoubt(w)
		require.NoError(w, desk.Settle(w.ctx, "s", order, saga.Settlement{Step: 1, Result: []byte("7")}, operator))
		assert.Equal(w, "settled", w.inspect(desk, "s").Steps[0].State)
		p := w.boot(s)
		parked(w, p, s, "bad_value")
		never := saga.Settlement{Step: 1, Attempts: 1}
		require.ErrorContains(w, p.Settle(w.ctx, "s", order, never, colleague), "on-call settled that step charge happened")
		informed := colleague
		informed.Version = w.inspect(p, "s").Version
		require.NoError(w, p.Settle(w.ctx, "s", order, never, informed))
	})
}

func TestARetryThatWouldChangeNothingIsRefused(t *testing.T) {
	waiting := func(f func(*saga.Run) error, options ...saga.StartOption) func(*world) *process {
		return func(w *world) *process {
			s := define("s", func(r *saga.Run, _ string) (int, error) { return 0, f(r) })
			p := w.boot(s)
			start(w, p, s, options...)
			return p
		}
	}
	cancelled := func(w *world, s *saga.Saga[string, string], code string) *process {
		p := w.boot(s)
		start(w, p, s)
		require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
		parked(w, p, s, code)
		return p
	}
	for why, arrange := range map[string]func(*world) *process{
		"has not started": waiting(nil, saga.At(time.Now().AddDate(1, 0, 0))),
		"a timer":         waiting(func(r *saga.Run) error { return r.Sleep("grace", time.Hour) }),
		"a signal": waiting(func(r *saga.Run) error {
			_, err := approval.Receive(r, 0)
			return err
		}),
		"settle the step": func(w *world) *process { return cancelled(w, chain("s", w.step("charge", errLost)), "outcome_unknown") },
		"cancel it again": func(w *world) *process {
			invoice := w.step("invoice")
			invoice.Final = true
			return cancelled(w, chain("s", invoice, w.step("mail", saga.Later(time.Hour, nil))), "past_no_return")
		},
		"has yet to take up": func(w *world) *process {
			desk, _ := inDoubt(w)
			require.NoError(w, desk.Retry(w.ctx, "s", order, operator))
			return desk
		},
	} {
		t.Run(why, func(t *testing.T) {
			inWorld(t, func(w *world) {
				p := arrange(w)
				assert.False(w, w.inspect(p, "s").Retryable)
				err := p.Retry(w.ctx, "s", order, operator)
				require.ErrorIs(w, err, saga.ErrState)
				assert.ErrorContains(w, err, why)
			})
		})
	}
}

func TestARunThatWasCancelledElsewhereNeverCompletes(t *testing.T) {
	inWorld(t, func(w *world) {
		slow := w.undoable("slow")
		slow.Do = func(context.Context, *saga.Call, string) (string, error) {
			time.Sleep(time.Second) // too short for a heartbeat to bring the news
			return "", nil
		}
		s := chain("s", slow)
		h := start(w, w.boot(s), s)
		require.NoError(w, w.boot().Cancel(w.ctx, "s", order, operator))
		_, err := h.Wait(w.ctx)
		require.ErrorIs(w, err, saga.ErrCancelled)
		assert.Equal(w, []string{"undo slow"}, w.log())
	})
}

func TestASettlementThatTrackRefusedCanBeReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		charge := w.step("charge", errLost)
		charge.Retry.Attempts = 1
		charge.Track = func(_ *saga.Tx, _ string, p saga.Progress[string]) error {
			if p.Result != nil && *p.Result == "typo" {
				return saga.Park("no_such_charge", nil)
			}
			return nil
		}
		s := chain("s", charge)
		p := w.boot(s)
		parked(w, p, s, "outcome_unknown")
		require.NoError(w, p.Settle(w.ctx, "s", order, saga.Settlement{Step: 1, Result: []byte(`"typo"`)}, operator))
		parked(w, p, s, "no_such_charge")
		require.NoError(w, p.Settle(w.ctx, "s", order, saga.Settlement{Step: 1, Result: []byte(`"ch_1"`)}, operator))
		assert.Equal(w, "ch_1", mustRun(w, p, s))
	})
}

func TestAReportCanBeAStepsResult(t *testing.T) {
	inWorld(t, func(w *world) {
		desk, _ := inDoubt(w)
		audit := define("audit", saga.Step[string, *saga.Report]{Name: "read", Do: func(ctx context.Context, call *saga.Call, _ string) (*saga.Report, error) {
			return call.Engine().Inspect(ctx, "s", order)
		}}.Call)
		want, err := json.Marshal(w.inspect(desk, "s").Steps)
		require.NoError(w, err)
		got, err := json.Marshal(mustRun(w, w.boot(audit), audit).Steps)
		require.NoError(w, err)
		assert.JSONEq(w, string(want), string(got))
	})
}
