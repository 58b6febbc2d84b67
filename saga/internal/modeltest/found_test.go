package modeltest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/memory"
)

// These are faults that generated programs have shown, each cut down to a case
// that depends on no seed and no race.

// diary notes the calls of its steps.
type diary struct {
	mu    sync.Mutex
	calls []string
}

func (d *diary) note(call string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, call)
}

func (d *diary) read() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.calls)
}

func (d *diary) step(name string, err error) saga.Step[string, string] {
	return saga.Step[string, string]{
		Name: name,
		Do:   func(context.Context, *saga.Call, string) (string, error) { d.note(name); return "", err },
		Undo: func(context.Context, *saga.Call, string, string) error { d.note("undo " + name); return nil },
	}
}

func working(t *testing.T, store saga.Store, poll time.Duration, sagas ...saga.Definition) *saga.Engine {
	e, err := saga.New(saga.Config{Store: store, Poll: poll, Logger: slog.New(slog.DiscardHandler)}, sagas...)
	require.NoError(t, err)
	go e.Work(t.Context())
	t.Cleanup(func() { assert.NoError(t, e.Stop(context.Background())) })
	return e
}

func TestStepsAfterAFinishedFanOutAreUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d diary
		root := saga.Define("root", keys.Custom, func(r *saga.Run, in string) (string, error) {
			if _, err := saga.Each(r, "items", []string{"a"}, 1, func(s string) string { return s }, d.step("pack", nil).Call); err != nil {
				return "", err
			}
			if _, err := d.step("ship", nil).Call(r, in); err != nil {
				return "", err
			}
			return "", r.Sleep("cool-off", time.Hour)
		})
		e := working(t, memory.New(), time.Second, root)
		run, err := root.Start(t.Context(), e, "root")
		require.NoError(t, err)
		synctest.Wait()

		require.NoError(t, e.Cancel(t.Context(), "root", rootKey, operator))
		_, err = run.Wait(t.Context())
		require.ErrorIs(t, err, saga.ErrCancelled)
		assert.Equal(t, []string{"pack", "ship", "undo ship", "undo pack"}, d.read())
	})
}

func TestOperatorActionsNeverRepeatALoneUnknownAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d diary
		text := d.step("text", errNetwork)
		text.Retry.Attempts = 1
		root := saga.Define("root", keys.Custom, text.Call)
		e := working(t, memory.New(), time.Second, root)
		_, err := root.Run(t.Context(), e, "root")
		require.ErrorIs(t, err, saga.ErrParked)

		require.NoError(t, e.Retry(t.Context(), "root", rootKey, operator))
		_, err = root.Run(t.Context(), e, "root")
		require.ErrorIs(t, err, &saga.Error{Kind: saga.KindParked, Code: "outcome_unknown"})
		assert.Equal(t, []string{"text"}, d.read())
	})
}

// slowToCreate freezes for a minute just before it creates a child.
type slowToCreate struct{ saga.Store }

func (s slowToCreate) Commit(ctx context.Context, writes []driver.Write) ([]driver.Applied, error) {
	if slices.ContainsFunc(writes, func(w driver.Write) bool { return w.Run != nil && w.Run.Create != nil && w.Run.Create.Saga == "child" }) {
		time.Sleep(time.Minute)
	}
	return s.Store.Commit(ctx, writes)
}

func TestChildStillBeingCreatedDoesNotOutliveItsCancelledParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d diary
		child := saga.Define("child", keys.Custom, d.step("charge", nil).Call)
		root := saga.Define("root", keys.Custom, child.Call)
		store := memory.New()
		frozen, err := saga.New(saga.Config{Store: slowToCreate{store}, Logger: slog.New(slog.DiscardHandler)}, root, child)
		require.NoError(t, err)
		_, err = root.Start(t.Context(), frozen, "root")
		require.NoError(t, err)
		synctest.Wait()

		other := working(t, store, time.Second, root, child)
		require.NoError(t, other.Cancel(t.Context(), "root", rootKey, operator))
		_, err = root.Run(t.Context(), other, "root")
		require.ErrorIs(t, err, saga.ErrCancelled)
		time.Sleep(2 * time.Hour)
		assert.Empty(t, d.read())
	})
}

func TestLongWaitForAChildAddsLittleToTheJournal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		child := saga.Define("child", keys.Custom, func(r *saga.Run, _ string) (string, error) { return "", r.Sleep("month", 30*24*time.Hour) })
		root := saga.Define("root", keys.Custom, child.Call)
		e := working(t, memory.New(), 24*time.Hour, root, child)
		_, err := root.Start(t.Context(), e, "root")
		require.NoError(t, err)
		time.Sleep(30*24*time.Hour + time.Second)

		run, err := e.Inspect(t.Context(), "root", rootKey)
		require.NoError(t, err)
		assert.Equal(t, saga.Completed, run.State)
		assert.Less(t, len(run.Events), 100)
	})
}
