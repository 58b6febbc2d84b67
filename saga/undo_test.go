package saga_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

var errDeclined = saga.Reject("declined", errors.New("the card was declined"))

func final(s step) step { s.Final = true; return s }

func keyed(s step) step { s.Key = keys.Annul; return s }

func TestARejectionUndoesInReverseAndReplays(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.step("b")
		b.Undo = func(ctx context.Context, call *saga.Call, in, out string) error {
			w.did("undo b")
			assert.Equal(w, []string{"1042", "b:1042"}, []string{in, out})
			assert.NotEqual(w, order, call.Key)
			assert.ErrorIs(w, call.Cause, errDeclined)
			if call.Attempt == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		s := chain("s", w.undoable("a"), b, w.step("c"), w.undoable("d"), w.undoable("e", errDeclined))
		first := w.boot(s)
		start(w, first, s)
		first.kill()
		p := w.boot(s)
		for range 2 {
			_, err := run(w, p, s)
			require.ErrorIs(w, err, errDeclined)
			assert.EqualError(w, err, "step e: the card was declined")
		}
		assert.Equal(w, []string{"a", "b", "c", "d", "e", "undo d", "undo b", "undo b", "undo a"}, w.log())
	})
}

func TestARefusedUndoParksAndResumesWhereItWas(t *testing.T) {
	for code, refusal := range map[string]error{"credentials": saga.Park("credentials", nil), "undo_failed": errDeclined} {
		t.Run(code, func(t *testing.T) {
			inWorld(t, func(w *world) {
				number, note := w.step("note number"), w.step("credit note", refusal)
				invoice := final(w.step("invoice"))
				invoice.UndoWith = func(r *saga.Run, in, _ string) error {
					n, err := number.Call(r, in)
					if err == nil {
						_, err = note.Call(r, n)
					}
					return err
				}
				s := chain("s", w.undoable("stock"), invoice, w.step("ship", errDeclined))
				p := w.boot(s)
				parked(w, p, s, code)
				w.pass(time.Hour)
				require.NoError(w, p.Retry(w.ctx, "s", order, operator))
				_, err := run(w, p, s)
				require.ErrorIs(w, err, saga.ErrRejected)
				assert.Equal(w, []string{"stock", "invoice", "ship", "note number", "credit note", "credit note", "undo stock"}, w.log())
			})
		})
	}
}

func TestPastAPointOfNoReturnNothingIsUndone(t *testing.T) {
	for name, c := range map[string]struct {
		act   func(w *world, p *process) error
		want  error
		mails int
	}{
		"retry": {func(w *world, p *process) error { return p.Retry(w.ctx, "s", order, operator) }, nil, 2},
		"settle": {func(w *world, p *process) error {
			return p.Settle(w.ctx, "s", order, saga.Settlement{Step: 3, Result: []byte(`"by hand"`)}, operator)
		}, nil, 1},
		"cancel": {func(w *world, p *process) error { return p.Cancel(w.ctx, "s", order, operator) }, saga.ErrCancelled, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s := chain("s", w.undoable("charge"), final(w.step("invoice")), w.step("mail", saga.Reject("bounced", nil)))
				p := w.boot(s)
				assert.Contains(w, parked(w, p, s, "past_no_return").Message, "bounced")
				require.NoError(w, c.act(w, p))
				_, err := run(w, p, s)
				require.ErrorIs(w, err, c.want)
				assert.Equal(w, []string{"charge", "invoice"}, w.log()[:2])
				assert.Equal(w, c.mails, w.count("mail"))
				assert.Len(w, w.log(), 2+c.mails)
			})
		})
	}
}

func TestCancelReachesARunningStepThenUnwinds(t *testing.T) {
	for _, where := range []string{"here", "elsewhere"} {
		t.Run(where, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s := chain("s", w.undoable("a"), step{Name: "b", Do: func(ctx context.Context, _ *saga.Call, _ string) (string, error) {
					<-ctx.Done()
					return "", saga.Later(0, ctx.Err())
				}}, w.step("c"))
				p := w.boot(s)
				h, began, by := start(w, p, s), time.Now(), p
				if where == "elsewhere" {
					by = w.idle(saga.Config{})
				}
				require.NoError(w, by.Cancel(w.ctx, "s", order, operator))
				_, err := h.Wait(w.ctx)
				require.ErrorIs(w, err, saga.ErrCancelled)
				assert.ErrorContains(w, err, "on-call: a test")
				assert.LessOrEqual(w, time.Since(began), 5*time.Second)
				assert.Equal(w, []string{"a", "undo a"}, w.log())
				assert.ErrorIs(w, by.Cancel(w.ctx, "s", order, operator), saga.ErrState)
			})
		})
	}
}

func TestCancelUndoesNothingWhileAnOutcomeIsUnknown(t *testing.T) {
	for name, c := range map[string]struct {
		result []byte
		undone []string
	}{"it happened": {[]byte(`"id 7"`), []string{"undo b", "undo a"}}, "it did not": {nil, []string{"undo a"}}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s := chain("s", w.undoable("a"), w.undoable("b", errHang), w.step("c"))
				p := w.boot(s)
				began := time.Now()
				start(w, p, s)
				require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
				parked(w, p, s, "outcome_unknown")
				assert.Equal(w, []string{"a", "b"}, w.log())

				require.ErrorIs(w, p.Settle(w.ctx, "s", order, saga.Settlement{Step: 2}, operator), saga.ErrState, "it names no attempt")
				require.NoError(w, p.Settle(w.ctx, "s", order, saga.Settlement{Step: 2, Attempts: 1, Result: c.result}, operator))
				_, err := run(w, p, s)
				require.ErrorIs(w, err, saga.ErrCancelled)
				assert.Equal(w, c.undone, w.log()[2:])
				assert.Equal(w, c.result == nil, time.Since(began) >= time.Minute, "waits out the attempt's deadline")
			})
		})
	}
}

func TestTwoRunsThatReachOneKeyCauseOneEffect(t *testing.T) {
	inWorld(t, func(w *world) {
		annul := keyed(w.step("annul", errLost, errLost))
		first, second, third := chain("first", annul), chain("second", annul), chain("third", annul)
		a, b := w.boot(first), w.boot(second, third)
		start(w, a, first)
		assert.Equal(w, "annul:1042", mustRun(w, b, second), "waits for the first")
		assert.Equal(w, "annul:1042", mustRun(w, b, third))
		assert.Len(w, w.log(), 3)
		assert.Equal(w, "borrowed", w.inspect(b, "second").Steps[0].State)
	})
}

func TestASharedKeyWithOtherInputParks(t *testing.T) {
	inWorld(t, func(w *world) {
		annul := w.step("annul")
		annul.Key = func(string) keys.Key { return keys.Annul("7") }
		lenient := annul
		lenient.AnyInput = true
		strict, anyReason := chain("strict", annul), chain("any", lenient)
		p := w.boot(strict, anyReason)
		_, err := strict.Run(w.ctx, p.Engine, "1")
		require.NoError(w, err)
		assert.ErrorIs(w, new(parked(w, p, strict, "key_conflict")), saga.ErrConflict)
		assert.Equal(w, "annul:1", mustRun(w, p, anyReason))
		assert.Len(w, w.log(), 1)
	})
}

func TestAKeyThatCanStillBeUndone(t *testing.T) {
	for name, ending := range map[string]error{"is borrowed once its run completes": nil, "is spent once it is undone": errDeclined} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				charge := keyed(w.undoable("charge"))
				first := define("first", func(r *saga.Run, in string) (string, error) {
					_, _ = charge.Call(r, in)
					_ = r.Sleep("pause", time.Hour)
					return "", ending
				})
				second := chain("second", charge, w.step("ship", saga.Reject("no_stock", nil)))
				p := w.boot(first, second)
				start(w, p, first)
				assert.Contains(w, parked(w, p, second, "key_held").Message, "saga first")
				w.pass(2 * time.Hour)
				require.NoError(w, p.Retry(w.ctx, "second", order, operator))
				_, err := run(w, p, second)
				if ending == nil {
					assert.ErrorIs(w, err, saga.Reject("no_stock", nil))
					assert.Equal(w, []string{"charge", "ship"}, w.log(), "nobody undoes what it borrowed")
				} else {
					assert.ErrorIs(w, err, saga.Reject("key_spent", nil))
					assert.Equal(w, []string{"charge", "undo charge"}, w.log())
				}
			})
		})
	}
}

func TestAKeyThatDidNotHappenIsFreeForAnotherRun(t *testing.T) {
	inWorld(t, func(w *world) {
		annul := keyed(w.step("annul", saga.Later(time.Hour, nil), errDeclined))
		first, second, third := chain("first", annul), chain("second", annul), chain("third", annul)
		p := w.boot(first, second, third)
		start(w, p, first)
		h := start(w, p, second)
		require.NoError(w, p.Cancel(w.ctx, "first", order, operator))
		began := time.Now()
		_, err := h.Wait(w.ctx)
		require.ErrorIs(w, err, errDeclined)
		assert.Less(w, time.Since(began), time.Second)
		assert.Equal(w, "annul:1042", mustRun(w, p, third))
	})
}

func TestAPrivateKeyIsSharedWithNoOtherRun(t *testing.T) {
	inWorld(t, func(w *world) {
		read := keyed(w.step("read"))
		read.Private = true
		first, second := chain("first", read, read), chain("second", read)
		p := w.boot(first, second)
		mustRun(w, p, first)
		mustRun(w, p, second)
		assert.Len(w, w.log(), 2)
	})
}

func TestARejectionCanEndARunPastAPointOfNoReturn(t *testing.T) {
	inWorld(t, func(w *world) {
		child := chain("child", final(w.step("invoice")), w.step("verdict", &saga.Error{Kind: saga.KindRejected, Ends: true}))
		s := define("s", func(r *saga.Run, in string) (string, error) {
			_, _ = w.undoable("charge").Call(r, in)
			return child.Call(r, in)
		})
		p := w.boot(s, child)
		parked(w, p, s, "past_no_return")
		_, err := run(w, p, child)
		require.ErrorIs(w, err, saga.ErrRejected)

		require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
		_, err = run(w, p, s)
		require.ErrorIs(w, err, saga.ErrCancelled)
		assert.Equal(w, []string{"charge", "invoice", "verdict"}, w.log())
	})
}

func TestAnUndoTakesUpAStepThatTheRunAbandoned(t *testing.T) {
	inWorld(t, func(w *world) {
		reserve, release := w.step("reserve"), w.step("release", times(2, saga.Later(time.Hour, nil))...)
		reserve.UndoWith = func(r *saga.Run, in, _ string) error {
			_, err := release.Call(r, in)
			return err
		}
		s := chain("s", reserve, release)
		p := w.boot(s)
		start(w, p, s)
		require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
		_, err := run(w, p, s)
		require.ErrorIs(w, err, saga.ErrCancelled)
		assert.Equal(w, []string{"reserve", "release", "release", "release"}, w.log())
		assert.Equal(w, "done", w.inspect(p, "s").Steps[1].State)
	})
}
