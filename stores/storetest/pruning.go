package storetest

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga/driver"
)

var pruneChecks = []check{
	{"pruning waits for a run's keeper to finish", func(t *tester) {
		done := driver.Status{State: driver.Completed, Changed: past}
		parent, child := t.start("parent"), t.newRun("child")
		create := child.createAs(done)
		create.Run.Create.Keeper = parent.id
		t.apply(create)
		t.rest("later", driver.Status{State: driver.Completed, Changed: past.Add(time.Second)})
		require.Equal(t, 1, t.prune(future, 1), "it does not hold up others")
		require.Zero(t, t.prune(future, 9))
		require.NotEmpty(t, t.journal(child, 0))
		t.apply(parent.settle(done))
		require.Equal(t, 2, t.prune(future, 9))
	}},
	{"pruning deletes only the journals of old finished runs", func(t *tester) {
		cutoff := past.Add(time.Hour)
		var old []*run
		for _, state := range []driver.State{driver.Completed, driver.Rejected, driver.Cancelled} {
			r := t.newRun(string(state))
			t.apply(together(r.create("label"), take("s", r.ref.Key), put(r.ref.Key, "v", 0)),
				r.settle(driver.Status{State: state, Changed: past, Summary: []byte("result")}))
			old = append(old, r)
		}
		reopened := t.rest("reopened", driver.Status{State: driver.Completed, Changed: past, Due: past})
		require.Len(t, t.claim(due(1)).Runs, 1)
		kept := []*run{reopened, t.start("running"),
			t.rest("recent", driver.Status{State: driver.Completed, Changed: cutoff}),
			t.rest("parked", driver.Status{State: driver.Parked, Changed: past}),
			t.rest("waiting", driver.Status{State: driver.Waiting, Changed: past})}
		before := t.find(old[0])

		require.Equal(t, 2, t.prune(cutoff, 2))
		require.Equal(t, 1, t.prune(cutoff, 2))
		require.Zero(t, t.prune(cutoff, 2), "a run is counted once")
		for _, r := range old {
			require.Empty(t, t.journal(r, 0))
			t.hasRecord(r.ref.Key, "v", 1)
		}
		for _, r := range kept {
			require.Len(t, t.journal(r, 0), 1, r.ref.Key)
		}
		require.Equal(t, before, t.find(old[0]))
		require.Len(t, t.list(driver.RunQuery{Label: "label", Limit: 9}), 3)
		require.Equal(t, []int64{1}, t.apply(take("s", old[0].ref.Key)).Numbers)
		t.refuse(t.newRun(old[0].ref.Key).create(), driver.ErrStale)

		t.apply(old[0].add("afterwards"))
		require.Equal(t, []string{"afterwards"}, t.journal(old[0], 2))
		require.Equal(t, 1, t.prune(cutoff, 2))
	}},
	{"prunable runs come earliest first and stay as they are", func(t *tester) {
		var runs []*run
		for i := range 3 {
			runs = append(runs, t.rest(fmt.Sprint(i), driver.Status{State: driver.Completed, Changed: past.Add(-time.Duration(i) * time.Hour)}))
		}
		for range 2 {
			found := t.prunable(future, 2)
			require.Equal(t, []string{"2", "1"}, keysOf(found))
			require.Equal(t, t.find(runs[2]), plain(found[0]))
		}
		require.Empty(t, t.prunable(future, 0))
		require.Zero(t, t.replace())
		require.Len(t, t.journal(runs[2], 0), 1)
	}},
	{"the entries to keep replace the journal", func(t *tester) {
		kept, emptied := t.finished("kept"), t.finished("emptied")
		before := t.find(kept)
		require.Equal(t, 2, t.replace(kept.keep("first", "\x00\xff"), emptied.keep()))
		require.Equal(t, []string{"first", "\x00\xff"}, t.journal(kept, 0))
		require.Empty(t, t.journal(emptied, 0))
		require.Equal(t, before, t.find(kept))
		require.Empty(t, t.prunable(future, 9))

		require.Zero(t, t.replace(kept.keep()), "it has been pruned already")
		t.apply(kept.add("afterwards"))
		require.Equal(t, []string{"first", "\x00\xff", "afterwards"}, t.journal(kept, 0))
		require.Equal(t, []string{"afterwards"}, t.journal(kept, before.Length))
		require.Equal(t, 1, t.replace(kept.keep("again")))
		require.Equal(t, []string{"again"}, t.journal(kept, 0))
	}},
	{"a run that changed since it was read is passed over", func(t *tester) {
		grown, same := t.finished("grown"), t.finished("same")
		reopened := t.rest("reopened", driver.Status{State: driver.Completed, Changed: past, Due: past})
		journals := []driver.Pruned{grown.keep(), reopened.keep(), t.newRun("missing").keep(), same.keep("kept")}
		t.apply(grown.add("unseen"))
		require.Len(t, t.claim(due(1)).Runs, 1)

		require.Equal(t, 1, t.replace(journals...))
		require.Len(t, t.journal(grown, 0), int(grown.length))
		require.Len(t, t.journal(reopened, 0), 1)
		require.Equal(t, []string{"kept"}, t.journal(same, 0))
	}},
	{"concurrent calls prune a run once", func(t *tester) {
		a, b := t.finished("a"), t.finished("b")
		var total atomic.Int64
		t.race(6, func(i int) error {
			journals := []driver.Pruned{a.keep("x", "y"), b.keep("z")}
			pruned, err := t.store.Prune(t.Context(), []driver.Pruned{journals[i%2], journals[1-i%2]})
			total.Add(int64(pruned))
			return err
		})
		require.EqualValues(t, 2, total.Load())
		require.Equal(t, []string{"x", "y"}, t.journal(a, 0))
	}},
}

// finished stores a run that completed long ago, with four entries.
func (t *tester) finished(key string) *run {
	t.Helper()
	r := t.newRun(key)
	t.apply(r.create(), r.add("attempt", "result"), r.settle(driver.Status{State: driver.Completed, Changed: past}))
	return r
}

func (r *run) keep(entries ...string) driver.Pruned {
	return driver.Pruned{ID: r.id, Length: r.length, Entries: r.twin().add(entries...).Run.Entries}
}

func (t *tester) prunable(before time.Time, limit int) []driver.StoredRun {
	t.Helper()
	runs, err := t.store.Prunable(t.Context(), before, limit)
	require.NoError(t, err)
	return runs
}

func (t *tester) replace(journals ...driver.Pruned) int {
	t.Helper()
	pruned, err := t.store.Prune(t.Context(), journals)
	require.NoError(t, err)
	return pruned
}

// prune empties the journals that are prunable.
func (t *tester) prune(before time.Time, limit int) int {
	t.Helper()
	var journals []driver.Pruned
	for _, r := range t.prunable(before, limit) {
		journals = append(journals, driver.Pruned{ID: r.ID, Length: r.Length})
	}
	return t.replace(journals...)
}
