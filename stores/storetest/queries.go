package storetest

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
)

var queryChecks = []check{
	{"a list applies every filter and pages", listFilters},
	{"a count tallies the unfinished runs", func(t *tester) {
		minute := past.Add(time.Minute)
		t.start("running")
		t.rest("a", saga.Status{State: saga.Parked, Changed: minute, Unknown: minute, Expires: future})
		t.rest("b", saga.Status{State: saga.Parked, Changed: past, Expires: future.Add(time.Microsecond)})
		t.rest("c", saga.Status{State: saga.Parked})
		t.rest("done", saga.Status{State: saga.Rejected, Changed: past, Unknown: past, Expires: past})
		other := t.newRun("a")
		other.ref.Tenant = "acme"
		t.apply(other.createAs(saga.Status{State: saga.Waiting, Changed: minute}))

		counts, err := t.store.Count(t.Context(), future)
		require.NoError(t, err)
		for i := range counts {
			counts[i].Changed, counts[i].Unknown = counts[i].Changed.UTC(), counts[i].Unknown.UTC()
		}
		require.ElementsMatch(t, []saga.Count{
			{Saga: sagaName, State: saga.Running, Runs: 1},
			{Saga: sagaName, State: saga.Parked, Runs: 3, Changed: past, Unknown: minute, InDoubt: 1, Expiring: 1},
			{Tenant: "acme", Saga: sagaName, State: saga.Waiting, Runs: 1, Changed: minute},
		}, counts)

		unknown := t.list(saga.RunQuery{States: []saga.State{saga.Parked, saga.Running}, Unknown: true, Limit: 9})
		require.Len(t, unknown, 1)
		require.Equal(t, "a", unknown[0].Key)
	}},
	{"pruning waits for a run's keeper to finish", func(t *tester) {
		done := saga.Status{State: saga.Completed, Changed: past}
		parent, child := t.start("parent"), t.newRun("child")
		create := child.createAs(done)
		create.Run.Create.Keeper = parent.id
		t.apply(create)
		t.rest("later", saga.Status{State: saga.Completed, Changed: past.Add(time.Second)})
		require.Equal(t, 1, t.prune(future, 1), "it does not hold up others")
		require.Zero(t, t.prune(future, 9))
		require.NotEmpty(t, t.journal(child, 0))
		t.apply(parent.settle(done))
		require.Equal(t, 2, t.prune(future, 9))
	}},
	{"pruning deletes only the journals of old finished runs", func(t *tester) {
		cutoff := past.Add(time.Hour)
		var old []*run
		for _, state := range []saga.State{saga.Completed, saga.Rejected, saga.Cancelled} {
			r := t.newRun(string(state))
			t.apply(together(r.create("label"), take("s", r.ref.Key), put(r.ref.Key, "v", 0)),
				r.settle(saga.Status{State: state, Changed: past, Summary: []byte("result")}))
			old = append(old, r)
		}
		reopened := t.rest("reopened", saga.Status{State: saga.Completed, Changed: past, Due: past})
		require.Len(t, t.claim(due(1)).Runs, 1)
		kept := []*run{reopened, t.start("running"),
			t.rest("recent", saga.Status{State: saga.Completed, Changed: cutoff}),
			t.rest("parked", saga.Status{State: saga.Parked, Changed: past}),
			t.rest("waiting", saga.Status{State: saga.Waiting, Changed: past})}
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
		require.Len(t, t.list(saga.RunQuery{Label: "label", Limit: 9}), 3)
		require.Equal(t, []int64{1}, t.apply(take("s", old[0].ref.Key)).Numbers)
		t.refuse(t.newRun(old[0].ref.Key).create(), saga.ErrStale)

		t.apply(old[0].add("afterwards"))
		require.Equal(t, []string{"afterwards"}, t.journal(old[0], 2))
		require.Equal(t, 1, t.prune(cutoff, 2))
	}},
}

func listFilters(t *tester) {
	tenants, sagas := []string{"", "acme"}, []string{sagaName, "annul", "refund"}
	states := []saga.State{saga.Running, saga.Waiting, saga.Parked, saga.Completed, saga.Rejected, saga.Cancelled, saga.Completed}
	var all []saga.StoredRun
	labels := map[saga.RunID][]string{}
	for i := range 60 {
		r := t.newRun(fmt.Sprint("key-", i/6))
		r.ref.Tenant, r.ref.Saga = tenants[i%2], sagas[i%3]
		labels[r.id] = [][]string{nil, {"red"}, {"blue", "red"}, {"blue"}, {"red"}}[i%5]
		writes := []saga.Write{r.create(labels[r.id]...)}
		if state := states[i%7]; state != saga.Running {
			writes = append(writes, r.settle(saga.Status{State: state, Changed: past, Summary: []byte(r.ref.Key)}))
		}
		t.apply(writes...)
		all = append(all, t.find(r))
	}
	from, to := all[19].ID, all[41].ID
	slices.Reverse(all)

	// Each bit of mix turns one filter on.
	for mix := range 1 << 7 {
		q := saga.RunQuery{Tenant: tenants[mix&1], Limit: 4}
		for bit, set := range []func(){
			func() { q.Saga = "annul" },
			func() { q.Key = "key-3" },
			func() { q.Label = "red" },
			func() { q.States = []saga.State{saga.Completed, saga.Running, saga.Rejected} },
			func() { q.From = from },
			func() { q.To = to },
		} {
			if mix&(2<<bit) != 0 {
				set()
			}
		}
		var want, got []saga.StoredRun
		for _, r := range all {
			if matches(q, r, labels[r.ID]) {
				want = append(want, r)
			}
		}
		for page := q; len(got) <= len(want); page.To = got[len(got)-1].ID {
			runs := t.list(page)
			require.LessOrEqual(t, len(runs), q.Limit)
			for _, r := range runs {
				got = append(got, plain(r))
			}
			if len(runs) < q.Limit {
				break
			}
		}
		require.Equal(t, want, got, "%+v", q)
	}
	require.Empty(t, t.list(saga.RunQuery{Tenant: "nobody", Limit: 4}))
}

func matches(q saga.RunQuery, r saga.StoredRun, labels []string) bool {
	optional := func(want, got string) bool { return want == "" || want == got }
	return r.Tenant == q.Tenant && optional(q.Saga, r.Saga) && optional(q.Key, r.Key) &&
		(q.Label == "" || slices.Contains(labels, q.Label)) &&
		(q.States == nil || slices.Contains(q.States, r.State)) &&
		bytes.Compare(r.ID[:], q.From[:]) >= 0 && (q.To == saga.RunID{} || bytes.Compare(r.ID[:], q.To[:]) < 0)
}
