package saga_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

func TestARaisedErrorCannotBeSwallowed(t *testing.T) {
	for code, raised := range map[string]error{"no_certificate": saga.Park("no_certificate", nil), "saga_failed": errLost} {
		t.Run(code, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s := define("s", func(r *saga.Run, in string) (string, error) {
					_, _ = w.undoable("charge").Call(r, in)
					_ = r.Raise(raised)
					_, _ = w.step("ship").Call(r, in)
					return "done", nil
				})
				p := w.boot(s)
				parked(w, p, s, code)
				require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
				_, err := run(w, p, s)
				require.ErrorIs(w, err, saga.ErrCancelled)
				assert.Equal(w, []string{"charge", "undo charge"}, w.log())
			})
		})
	}
}

func TestAFunctionCanAskToComeBackLater(t *testing.T) {
	inWorld(t, func(w *world) {
		back := time.Now().Add(10 * time.Minute)
		s := define("s", func(r *saga.Run, in string) (string, error) {
			if w.did("called"); time.Now().Before(back) {
				return "", saga.Later(0, errors.New("the catalogue is restarting"))
			}
			return w.step("send").Call(r, in)
		})
		p := w.boot(s)
		start(w, p, s)
		assert.ErrorContains(w, w.inspect(p, "s").Cause, "the catalogue is restarting")
		assert.Equal(w, "send:1042", mustRun(w, p, s))
		assert.Less(w, w.count("called"), 25, "it backs off")

		never := define("never", func(*saga.Run, string) (string, error) { return "", saga.Later(0, nil) })
		parked(w, w.boot(never), never, "retries_exhausted")
	})
}

func TestAMissInFoliosOwnStorePermitsNoResend(t *testing.T) {
	inWorld(t, func(w *world) {
		charge := w.step("charge", errLost)
		charge.KeyLifetime, charge.Retry = time.Hour, saga.Retry{Attempts: 5, Initial: 2 * time.Hour}
		charge.Find = func(ctx context.Context, call *saga.Call, _ string) (string, error) {
			_, err := call.Engine().Inspect(ctx, "another", order)
			assert.ErrorIs(w, err, saga.ErrNotFound)
			return "", fmt.Errorf("looking it up: %w", err)
		}
		s := chain("s", charge)
		parked(w, w.boot(s), s, "key_expired")
		assert.Len(w, w.log(), 1)
	})
}

type brokenError struct{ text string }

func (e *brokenError) Error() string { return e.text }

type brokenValue struct{}

func (*brokenValue) UnmarshalJSON([]byte) error { panic("broken") }

func TestNothingThatUserCodeDoesEndsTheProcess(t *testing.T) {
	var nilError *brokenError
	for name, f := range map[string]func(*saga.Run) error{
		"a nil error from the function": func(*saga.Run) error { return nilError },
		"a nil error from a branch": func(r *saga.Run) error {
			_, err := saga.Each(r, "items", []string{"a"}, 1, strings.Clone, func(*saga.Run, string) (int, error) { return 0, nilError })
			return err
		},
		"a nil error from a step": calls(step{Name: "a", Retry: saga.Retry{Attempts: 1},
			Do: func(context.Context, *saga.Call, string) (string, error) { return "", nilError }}),
		"a nil error from an undo": func(r *saga.Run) error {
			_ = calls(step{Name: "a", Do: func(context.Context, *saga.Call, string) (string, error) { return "", nil },
				UndoWith: func(*saga.Run, string, string) error { return nilError }})(r)
			return saga.Reject("no", nil)
		},
		"a step's name that is not text": func(*saga.Run) error { return &saga.Error{Kind: saga.KindParked, Step: "\xff"} },
		"a result that panics": func(r *saga.Run) error {
			_, err := saga.Step[int, brokenValue]{Name: "a", Do: func(context.Context, *saga.Call, int) (brokenValue, error) { return brokenValue{}, nil }}.Call(r, 0)
			return err
		},
		"a Track that ends its goroutine": calls(step{Name: "a", Do: func(context.Context, *saga.Call, string) (string, error) { return "", nil },
			Track: func(*saga.Tx, string, saga.Progress[string]) error {
				runtime.Goexit()
				return nil
			}}),
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s := define("s", func(r *saga.Run, _ string) (int, error) { return 0, f(r) })
				p := w.bootWith(saga.Config{RedactKey: func(string) string { panic("broken") }, Notify: func(context.Context, saga.Info) { panic("broken") }}, s)
				_, _ = s.Start(w.ctx, p.Engine, "1042", saga.At(time.Now().Add(time.Second)))
				_, err := run(w, p, s)
				require.ErrorIs(w, err, saga.ErrParked)
			})
		})
	}
	t.Run("at the start", func(t *testing.T) {
		inWorld(t, func(w *world) {
			s := saga.Define("s", func(in []string) keys.Key { return keys.Order(in[0]) }, func(*saga.Run, []string) (int, error) { return 0, nil })
			s.Check = func(in []string) error { return errors.New(in[1]) }
			p := w.boot(s)
			for _, in := range [][]string{nil, {"1042"}} {
				_, err := s.Run(w.ctx, p.Engine, in)
				assert.ErrorContains(w, err, "index out of range")
			}
		})
	})
}

func TestStopReturnsWhenItsContextEnds(t *testing.T) {
	inWorld(t, func(w *world) {
		release := make(chan struct{})
		defer close(release)
		s := chain("s", step{Name: "deaf", Do: func(context.Context, *saga.Call, string) (string, error) {
			<-release
			return "", nil
		}})
		p := w.boot(s)
		start(w, p, s)
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		require.ErrorIs(w, p.Stop(ctx), context.DeadlineExceeded)
		deadline, _ := ctx.Deadline()
		assert.Equal(w, deadline, time.Now(), "on the simulated clock")
	})
}

func TestPruningLeavesTheStepsThatAreKept(t *testing.T) {
	inWorld(t, func(w *world) {
		send := w.step("send", errLost)
		send.Keep = true
		s := chain("s", w.step("look"), send)
		p := w.boot(s)
		mustRun(w, p, s)
		before := w.inspect(p, "s")
		w.pass(time.Second)
		for _, want := range []int{1, 0} {
			pruned, err := p.Prune(w.ctx, 0, 10)
			require.NoError(w, err)
			assert.Equal(w, want, pruned)
		}
		after := w.inspect(p, "s")
		assert.True(w, after.Pruned)
		assert.Empty(w, after.Input)
		assert.Equal(w, before.Steps[1:], after.Steps)
		assert.Equal(w, slices.DeleteFunc(before.Events, func(ev saga.Event) bool { return ev.Step != 2 }), after.Events)
	})
}
