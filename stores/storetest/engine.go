package storetest

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/storetest/faulty"
)

var engineChecks = []check{
	{"callers in two processes cause one effect", func(t *tester) {
		var world effects
		issue, ctx := invoicing(world.step("send")), t.ctx()
		processes := []*process{t.boot(longLease, issue), t.boot(longLease, issue)}
		var numbers [20]int64
		t.race(len(numbers), func(i int) (err error) {
			numbers[i], err = issue.Run(ctx, processes[i%2].engine, order{ID: "1"})
			return err
		})
		for _, number := range numbers {
			require.EqualValues(t, 1, number)
		}
		_, err := issue.Run(ctx, processes[0].engine, order{ID: "1", Body: "other"})
		require.ErrorIs(t, err, saga.ErrConflict)
		require.Equal(t, []string{"send 1"}, world.all())
	}},
	{"lost acknowledgements repeat nothing", func(t *tester) {
		var world effects
		issue, ctx := invoicing(world.step("send")), t.ctx()
		p := t.boot(2*time.Second, issue)
		p.lossy.Store(true)
		numbers := make([]int64, 8)
		t.race(len(numbers), func(i int) (err error) {
			// A caller that is told of a failure to start may always start again.
			for err = faulty.ErrCut; errors.Is(err, faulty.ErrCut); {
				numbers[i], err = issue.Run(ctx, p.engine, order{ID: fmt.Sprint(i)})
			}
			return err
		})
		require.ElementsMatch(t, []int64{1, 2, 3, 4, 5, 6, 7, 8}, numbers)
		require.Len(t, world.all(), len(numbers))
	}},
	{"another process finishes a dead one's run", recoverRun},
	{"a retry outlives its process", func(t *tester) {
		var world effects
		failing := world.step("send")
		failing.Retry = saga.Retry{Initial: time.Hour, Max: time.Hour}
		failing.Do = func(context.Context, *saga.Call, order) (string, error) {
			return "", errors.New("a reply with \x00 and \xff in it")
		}
		issue, ctx := invoicing(failing), t.ctx()
		first := t.boot(longLease, issue)
		_, err := issue.Start(ctx, first.engine, order{ID: "1"})
		require.NoError(t, err)
		t.awaitState(keys.Order("1"), saga.Waiting)
		require.NoError(t, first.engine.Stop(ctx))

		flaky := saga.Step[order, string]{Name: "send", Retry: quickRetry, Do: func(_ context.Context, call *saga.Call, _ order) (string, error) {
			if world.add(fmt.Sprint("attempt ", call.Attempt)); call.Attempt < 4 {
				return "", errors.New("timeout")
			}
			return "sent", nil
		}}
		issue = invoicing(flaky)
		second := t.boot(longLease, issue)
		require.NoError(t, second.engine.Retry(ctx, sagaName, keys.Order("1"), saga.Action{By: "test", Why: "not to wait an hour"}))
		_, err = issue.Run(ctx, second.engine, order{ID: "1"})
		require.NoError(t, err)
		require.Equal(t, []string{"attempt 2", "attempt 3", "attempt 4"}, world.all())
	}},
	{"a rejection undoes the steps in reverse", func(t *tester) {
		var world effects
		issue := saga.Define(sagaName, orderKey, func(r *saga.Run, o order) (string, error) {
			for _, name := range []string{"reserve", "charge"} {
				if _, err := world.step(name).Call(r, o); err != nil {
					return "", err
				}
			}
			return "", saga.Reject("bad_tax_id", errors.New("no such taxpayer"))
		})
		for range 2 {
			_, err := issue.Run(t.ctx(), t.boot(longLease, issue).engine, order{ID: "1"})
			require.ErrorIs(t, err, &saga.Error{Kind: saga.KindRejected, Code: "bad_tax_id"})
		}
		require.Equal(t, []string{"reserve 1", "charge 1", "undo charge 1", "undo reserve 1"}, world.all())
	}},
	{"a signal arrives early, late or in a race", func(t *tester) {
		paid := saga.Signal[string]{Name: "paid"}
		issue := saga.Define(sagaName, orderKey, func(r *saga.Run, _ order) (string, error) { return paid.Receive(r, 0) })
		worker, sender, ctx := t.boot(longLease, issue), t.boot(longLease), t.ctx()
		send := func(id string) error { return paid.Send(ctx, sender.engine, keys.Order(id), "for "+id) }
		receive := func(id string) error {
			got, err := issue.Run(ctx, worker.engine, order{ID: id})
			if err == nil && got != "for "+id {
				err = fmt.Errorf("order %s received %q", id, got)
			}
			return err
		}
		require.NoError(t, send("early"))
		require.NoError(t, receive("early"))

		_, err := issue.Start(ctx, worker.engine, order{ID: "late"})
		require.NoError(t, err)
		t.awaitState(keys.Order("late"), saga.Waiting)
		require.NoError(t, send("late"))
		require.NoError(t, receive("late"))

		t.race(16, func(i int) error { return []func(string) error{receive, send}[i%2](fmt.Sprint(i / 2)) })
	}},
	{"runs that share a step's key cause one effect", func(t *tester) {
		var world effects
		annul := world.step("annul")
		annul.Undo, annul.Key = nil, func(o order) keys.Key { return keys.Annul(o.ID) }
		issue := saga.Define(sagaName, orderKey, func(r *saga.Run, _ order) (string, error) { return annul.Call(r, order{ID: "87"}) })
		processes, ctx := []*process{t.boot(longLease, issue), t.boot(longLease, issue)}, t.ctx()
		var results [8]string
		t.race(len(results), func(i int) (err error) {
			results[i], err = issue.Run(ctx, processes[i%2].engine, order{ID: fmt.Sprint(i)})
			return err
		})
		for _, result := range results {
			require.Equal(t, "annul 87", result)
		}
		require.Equal(t, []string{"annul 87"}, world.all())
	}},
	{"a pruned key still replays and conflicts", func(t *tester) {
		var world effects
		issue, ctx := invoicing(world.step("send")), t.ctx()
		_, err := issue.Run(ctx, t.boot(longLease, issue).engine, order{ID: "1"})
		require.NoError(t, err)
		require.Equal(t, 1, t.prune(future, 10))

		later := t.boot(longLease, issue).engine
		number, err := issue.Run(ctx, later, order{ID: "1"})
		require.NoError(t, err)
		require.EqualValues(t, 1, number)
		_, err = issue.Run(ctx, later, order{ID: "1", Body: "other"})
		require.ErrorIs(t, err, saga.ErrConflict)
		require.Equal(t, []string{"send 1"}, world.all())
	}},
}

// recoverRun cuts a process off in the middle of a send, and lets it come back
// once another has finished the run.
func recoverRun(t *tester) {
	document := order{ID: "1", Body: hex.EncodeToString(noise(600 << 10))} // more than one entry holds
	sending := make(chan struct{})
	frozen, thaw := context.WithCancel(t.Context())
	defer thaw()
	hanging := invoicing(saga.Step[order, string]{Name: "send", Do: func(context.Context, *saga.Call, order) (string, error) {
		select {
		case sending <- struct{}{}:
			<-frozen.Done()
		case <-frozen.Done():
		}
		return "", saga.Reject("stale", errors.New("an answer that must not be stored"))
	}})
	first, ctx := t.boot(time.Second, hanging), t.ctx()
	_, err := hanging.Start(ctx, first.engine, document)
	require.NoError(t, err)
	select {
	case <-sending:
	case <-ctx.Done():
		t.Fatal("the send never began")
	}
	first.Cut()

	var world effects
	issue := invoicing(saga.Step[order, string]{Name: "send", Do: func(_ context.Context, call *saga.Call, o order) (string, error) {
		world.add(fmt.Sprintf("unknown %t, same bytes %t", call.Unknown, o == document))
		return "sent", nil
	}})
	second := t.boot(longLease, issue)
	t.awaitState(keys.Order("1"), saga.Completed)
	finished := t.find(&run{ref: saga.Ref{Saga: sagaName, Key: keys.Order("1").String()}})

	first.Restore()
	thaw()
	require.NoError(t, first.engine.Stop(ctx))
	require.Equal(t, finished, t.find(&run{ref: finished.Ref}))
	number, err := issue.Run(ctx, second.engine, document)
	require.NoError(t, err)
	require.EqualValues(t, 1, number)
	require.Equal(t, []string{"unknown true, same bytes true"}, world.all())
}
