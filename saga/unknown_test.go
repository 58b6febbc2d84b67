package saga_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
)

func attemptTimes(report *saga.Report) (gaps []time.Duration) {
	var last time.Time
	for _, ev := range report.Events {
		if ev.Type == "attempt" {
			if !last.IsZero() {
				gaps = append(gaps, ev.At.Sub(last))
			}
			last = ev.At
		}
	}
	return gaps
}

func TestDefaultBackoffDoublesToAMinuteAndLastsHours(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.step("post", times(1000, errLost)...))
		p := w.boot(s)
		began := time.Now()
		assert.True(w, parked(w, p, s, "outcome_unknown").Unknown)
		assert.Greater(w, time.Since(began), 5*time.Hour)
		assert.Len(w, w.log(), 400)

		distinct := map[time.Duration]bool{}
		for i, gap := range attemptTimes(w.inspect(p, "s")) {
			want := min(time.Second<<min(i, 6), time.Minute)
			assert.InEpsilon(w, want, gap, 0.21, "gap %d", i)
			assert.LessOrEqual(w, gap, time.Minute+time.Millisecond)
			distinct[gap] = true
		}
		assert.Greater(w, len(distinct), 100, "jitter")
	})
}

func TestARequestedDelaySurvivesARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.step("post", saga.Later(10*time.Minute, errors.New("throttled"))))
		a := w.boot(s)
		start(w, a, s)
		assert.Equal(w, saga.KindLater, w.inspect(a, "s").Cause.Kind)
		a.kill()
		b := w.boot(s)
		mustRun(w, b, s)
		assert.Equal(w, []time.Duration{10 * time.Minute}, attemptTimes(w.inspect(b, "s")))
	})
}

func TestTimeoutsAndPanicsAreUnknownAndRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		post := w.step("post", errHang)
		do := post.Do
		post.Timeout, post.Do = 3*time.Second, func(ctx context.Context, call *saga.Call, in string) (string, error) {
			if call.Attempt == 2 {
				panic("nil map")
			}
			return do(ctx, call, in)
		}
		s := chain("s", post)
		p := w.boot(s)
		mustRun(w, p, s)
		var codes []string
		for _, ev := range w.inspect(p, "s").Events {
			if ev.Type == "error" {
				assert.True(w, ev.Err.Unknown)
				codes = append(codes, ev.Err.Code)
			}
		}
		assert.Equal(w, []string{"timeout", "panic"}, codes)
	})
}

func TestOneAttemptMeansAtMostOnceAcrossACrash(t *testing.T) {
	inWorld(t, func(w *world) {
		mail := w.step("mail", errHang)
		mail.Retry.Attempts = 1
		s := chain("s", mail)
		a := w.boot(s)
		start(w, a, s)
		a.kill()
		parked(w, w.boot(s), s, "outcome_unknown")
		assert.Len(w, w.log(), 1)
	})
}

func TestALaterRejectionClearsAnUnknownOnlyIfItSettles(t *testing.T) {
	inWorld(t, func(w *world) {
		plain := chain("plain", w.undoable("a"), w.step("post", errLost, saga.Reject("invalid", nil)))
		stored := chain("stored", w.undoable("b"), w.step("post", errLost, &saga.Error{Kind: saga.KindRejected, Settles: true}))
		p := w.boot(plain, stored)
		assert.Contains(w, parked(w, p, plain, "outcome_unknown").Message, "invalid")
		_, err := run(w, p, stored)
		require.ErrorIs(w, err, saga.ErrRejected)
		assert.Equal(w, []string{"a", "post", "post", "b", "post", "post", "undo b"}, w.log())
	})
}

// finding gives a step a look-up with the given answers, of which the last repeats.
func finding(w *world, s step, answers ...error) step {
	var calls atomic.Int64
	s.Find = func(context.Context, *saga.Call, string) (string, error) {
		w.did("find")
		return "found", answers[min(int(calls.Add(1)), len(answers))-1]
	}
	return s
}

func TestNoBlindResend(t *testing.T) {
	type result struct {
		out, code string
		log       []string
	}
	for cause, c := range map[string]struct {
		first error
		set   func(*step)
	}{
		"key_expired": {&saga.Error{After: 23 * time.Hour}, func(s *step) { s.KeyLifetime = 24 * time.Hour }},
		"destination_changed": {errLost, func(s *step) {
			s.Destination = func(call *saga.Call, _ string) string { return fmt.Sprint("user ", min(call.Attempt, 2)) }
		}},
		"duplicate_consecutive": {&saga.Error{Kind: saga.KindDuplicate, Code: "duplicate_consecutive"}, func(*step) {}},
	} {
		for name, v := range map[string]struct {
			answers []error
			want    result
		}{
			"without a look-up": {nil, result{"", cause, []string{"post"}}},
			"found":             {[]error{errDown, nil}, result{"found", "", []string{"post", "find", "find"}}},
			"somebody else's":   {[]error{saga.Reject("foreign", nil)}, result{"", "foreign", []string{"post", "find"}}},
		} {
			t.Run(cause+" "+name, func(t *testing.T) {
				inWorld(t, func(w *world) {
					post := w.step("post", c.first)
					if c.set(&post); v.answers != nil {
						post = finding(w, post, v.answers...)
					}
					s := chain("s", post)
					p := w.boot(s)
					if v.want.code == "" {
						assert.Equal(w, v.want.out, mustRun(w, p, s))
					} else {
						assert.True(w, parked(w, p, s, v.want.code).Unknown)
					}
					assert.Equal(w, v.want.log, w.log())
					if v.answers == nil {
						require.NoError(w, p.Retry(w.ctx, "s", order, operator))
						parked(w, p, s, v.want.code)
						assert.Equal(w, v.want.log, w.log(), "a retry overrides no rule")
					}
				})
			})
		}
		t.Run(cause+" not found", func(t *testing.T) {
			inWorld(t, func(w *world) {
				post := finding(w, w.step("post", c.first), saga.ErrNotFound)
				c.set(&post)
				s := chain("s", post)
				p := w.boot(s)
				assert.Equal(w, "post:1042", mustRun(w, p, s))
				log := w.log()
				assert.Equal(w, []string{"find", "post"}, log[len(log)-2:])
				assert.GreaterOrEqual(w, attemptTimes(w.inspect(p, "s"))[0], time.Minute, "the first attempt's deadline")
			})
		})
	}
}

func TestNewCredentialsAreUsedWhenNothingIsInDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		post := w.step("post", saga.Park("credentials", errors.New("401")))
		post.KeyLifetime = 24 * time.Hour
		post.Destination = func(call *saga.Call, _ string) string { return fmt.Sprint("user ", call.Attempt) }
		s := chain("s", post)
		p := w.boot(s)
		assert.False(w, parked(w, p, s, "credentials").Unknown)
		w.pass(30 * time.Hour)
		require.NoError(w, p.Retry(w.ctx, "s", order, operator))
		mustRun(w, p, s)
		assert.Len(w, w.log(), 2)
	})
}

func TestExhaustedRetriesLookUpBeforeAnythingIsUndone(t *testing.T) {
	inWorld(t, func(w *world) {
		build := func(name string, answer error) *saga.Saga[string, string] {
			post := finding(w, w.undoable(name, times(9, errLost)...), answer)
			post.Retry.Attempts = 2
			return chain(name, post, w.step("ship", saga.Reject("no_stock", nil)))
		}
		exists, absent := build("exists", nil), build("absent", saga.ErrNotFound)
		p := w.boot(exists, absent)
		_, err := run(w, p, exists)
		require.ErrorIs(w, err, saga.ErrRejected)
		assert.Equal(w, []string{"exists", "exists", "find", "ship", "undo exists"}, w.log())
		parked(w, p, absent, "outcome_unknown")
		assert.Equal(w, 2, w.count("absent"))
		assert.Zero(w, w.count("undo absent"))
	})
}

func TestSwallowingAWaitOrAParkReachesNoOtherEffect(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.step("first", errLost, saga.Park("credentials", nil))
		s := define("s", func(r *saga.Run, in string) (string, error) {
			_, _ = first.Call(r, in)
			_, _ = w.step("second").Call(r, in)
			return "", saga.Reject("gave_up", nil)
		})
		parked(w, w.boot(s), s, "credentials")
		assert.Equal(w, []string{"first", "first"}, w.log())
	})
}

func TestAnErrorOrPanicOfTheSagaItselfParks(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(r *saga.Run, in string) (string, error) {
			if _, err := w.undoable("a").Call(r, in); err != nil {
				return "", err
			}
			if w.did("pass"); w.count("pass") == 1 {
				return "", errors.New("no template")
			}
			panic("nil template")
		})
		p := w.boot(s)
		assert.Equal(w, "no template", parked(w, p, s, "saga_failed").Message)
		require.NoError(w, p.Retry(w.ctx, "s", order, operator))
		assert.Contains(w, parked(w, p, s, "panic").Detail, "unknown_test.go")
		assert.Zero(w, w.count("undo a"))

		require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
		_, err := run(w, p, s)
		require.ErrorIs(w, err, saga.ErrCancelled)
		assert.Equal(w, 1, w.count("undo a"))
	})
}

func TestAStepsCodeIsNeverTakenForTheEngines(t *testing.T) {
	for _, code := range []string{"not_sent", "did_not_happen"} {
		t.Run(code, func(t *testing.T) {
			inWorld(t, func(w *world) {
				s := chain("s", w.undoable("a"), w.step("b", errLost, saga.Reject(code, nil)))
				parked(w, w.boot(s), s, "outcome_unknown")
				assert.Equal(w, []string{"a", "b", "b"}, w.log())
			})
		})
	}
	t.Run("abandoned", func(t *testing.T) {
		inWorld(t, func(w *world) {
			cart, b := w.step("cart", saga.Reject("abandoned", nil)), w.undoable("b")
			s := define("s", func(r *saga.Run, in string) (int, error) {
				_, _ = cart.Call(r, in)
				_, _ = b.Call(r, in)
				return approval.Receive(r, 0)
			})
			p := w.boot(s)
			start(w, p, s)
			require.NoError(w, p.Cancel(w.ctx, "s", order, operator))
			_, err := run(w, p, s)
			require.ErrorIs(w, err, saga.ErrCancelled)
			assert.Equal(w, []string{"cart", "b", "undo b"}, w.log())
		})
	})
}

func TestPendingWithoutADelayFollowsTheRetryPolicy(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.step("poll", times(10, &saga.Error{Kind: saga.KindPending})...))
		began := time.Now()
		mustRun(w, w.boot(s), s)
		assert.GreaterOrEqual(w, time.Since(began), 10*time.Second)
	})
}

func TestAnOutcomeThatExhaustsASequenceParksWithoutRepeating(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.step("a")
		a.Track = func(tx *saga.Tx, in string, progress saga.Progress[string]) (err error) {
			if progress.Result != nil {
				_, err = tx.Next("receipts", in, 10)
			}
			return err
		}
		s := chain("s", a, w.step("b"))
		p := w.boot(s)
		require.NoError(w, p.Update(w.ctx, func(tx *saga.Tx) error {
			_, err := tx.Seed("receipts", 10)
			return err
		}))
		assert.Contains(w, parked(w, p, s, "track_failed").Message, "exhausted")
		assert.Equal(w, []string{"a"}, w.log())
	})
}
