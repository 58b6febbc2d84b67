package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/internal/rules"
)

func queuedAt(queue string, at time.Time) driver.Status {
	return driver.Status{State: driver.Waiting, Queue: queue, Queued: at}
}

func fromQueue(queue string, limit int) driver.Claim {
	claim := due(limit)
	claim.Queue = queue
	return claim
}

// inEachLine runs a check on due runs, and then on runs in a queue.
func inEachLine(t *tester, f func(claim driver.Claim, add func(ref driver.Ref, priority, second int) driver.Write)) {
	for _, queue := range []string{"", "office"} {
		sagas := []string{"a" + queue, "b" + queue}
		f(driver.Claim{Sagas: sagas, Queue: queue, Lease: time.Hour}, func(ref driver.Ref, priority, second int) driver.Write {
			r, at := t.newRun(ref.Key), past.Add(time.Duration(second)*time.Second)
			r.ref.Tenant, r.ref.Saga = ref.Tenant, ref.Saga+queue
			status := queuedAt(queue, at)
			if queue == "" {
				status = dueAt(at)
			}
			w := r.createAs(status)
			w.Run.Create.Priority = priority
			return w
		})
	}
}

var queueChecks = []check{
	{"a queued run is taken only from its queue, and leaves it", func(t *tester) {
		name := strings.Repeat("ñ", 150)
		r := t.rest("a", queuedAt(name, future))
		t.rest("elsewhere", queuedAt("other", past))
		require.Equal(t, queuedAt(name, future), t.find(r).Status)
		require.Empty(t, t.claim(due(5)).Runs)
		require.Empty(t, t.claim(driver.Claim{Sagas: []string{"other"}, Queue: name, Limit: 5, Lease: time.Hour}).Runs)
		t.rest("due", dueAt(past))
		var claimed driver.Claimed
		t.dueIn(r, time.Hour, func() { claimed = t.claim(fromQueue(name, 5)) })
		require.Equal(t, []string{"a"}, keysOf(claimed.Runs))
		for _, got := range []driver.StoredRun{plain(claimed.Runs[0]), t.find(r)} {
			require.Equal(t, driver.Status{State: driver.Running, Due: got.Due}, got.Status)
		}
		require.Empty(t, t.claim(fromQueue(name, 5)).Runs)
	}},
	{"a wake keeps a run in its queue, and any claim takes it out", func(t *tester) {
		r := t.rest("a", queuedAt("office", past))
		t.apply(driver.Write{Wake: []driver.RunID{r.id}})
		woken := t.find(r)
		require.Equal(t, "office", woken.Queue)
		require.Equal(t, past, woken.Queued)
		require.Len(t, t.claim(due(1)).Runs, 1)
		require.Empty(t, t.find(r).Queue)
		require.Empty(t, t.claim(fromQueue("office", 1)).Runs)
	}},
	{"one run is claimed by its ID if it is due or in the queue", func(t *tester) {
		queued, isDue := t.rest("queued", queuedAt("office", past)), t.rest("due", dueAt(past))
		byID := func(r *run, queue string) []string {
			return keysOf(t.claim(driver.Claim{ID: r.id, Queue: queue, Limit: 1, Lease: time.Hour}).Runs)
		}
		require.Empty(t, byID(queued, ""))
		require.Empty(t, byID(queued, "other"))
		require.Equal(t, []string{"queued"}, byID(queued, "office"))
		require.Empty(t, byID(queued, "office"))
		require.Equal(t, []string{"due"}, byID(isDue, "office"))
	}},
	{"queues are named and counted", func(t *tester) {
		require.Empty(t, t.claim(due(1)).Queues)
		for i, queue := range []string{"b", "a", "b", "B", "of another saga", "b"} {
			r, status := t.newRun(fmt.Sprint(i)), queuedAt(queue, future)
			r.ref.Tenant, status.Changed = fmt.Sprint(i%2), past.Add(time.Duration(i)*time.Second)
			if i >= 4 {
				r.ref.Saga, status.State = "other", driver.Parked
			}
			t.apply(r.createAs(status))
		}
		t.rest("asleep", dueAt(future))
		require.Equal(t, []string{"B", "a", "b"}, t.claim(due(1)).Queues)
		require.Equal(t, []string{"B", "a", "b"}, t.claim(due(0)).Queues, "a claim with no room")
		t.claim(fromQueue("B", 1))
		require.Equal(t, []string{"a", "b"}, t.claim(due(1)).Queues)
		counts, err := t.store.Queues(t.Context())
		require.NoError(t, err)
		for i := range counts {
			counts[i].Oldest = counts[i].Oldest.UTC()
		}
		require.Equal(t, []driver.QueueCount{
			{Name: "a", Runs: 1, Oldest: past.Add(time.Second)},
			{Name: "b", Runs: 3, Oldest: past},
			{Name: "of another saga", Runs: 1, Oldest: past.Add(4 * time.Second)},
		}, counts)
	}},
	{"tenants take turns, and within one priority comes before age", func(t *tester) {
		inEachLine(t, func(claim driver.Claim, add func(driver.Ref, int, int) driver.Write) {
			t.apply(
				add(driver.Ref{Tenant: "m", Saga: "a", Key: "m low"}, -100, 0),
				add(driver.Ref{Tenant: "m", Saga: "a", Key: "m young"}, 0, 2),
				add(driver.Ref{Tenant: "m", Saga: "b", Key: "m old"}, 0, 1),
				add(driver.Ref{Tenant: "m", Saga: "a", Key: "m high"}, 100, 3),
				add(driver.Ref{Saga: "b", Key: "first"}, 0, 8),
				add(driver.Ref{Saga: "b", Key: "second"}, 0, 9),
				add(driver.Ref{Tenant: "s", Saga: "a", Key: "skipped"}, 100, 0),
				add(driver.Ref{Tenant: "z", Saga: "a", Key: "z"}, -5, 9),
			)
			claim.After, claim.Skip, claim.Limit = "m", []string{"s"}, 4
			runs := t.claim(claim).Runs
			require.Equal(t, []string{"z", "first", "m high", "second"}, keysOf(runs))
			require.Equal(t, -5, runs[0].Priority)
			claim.After = ""
			require.Equal(t, []string{"m old", "m young", "m low"}, keysOf(t.claim(claim).Runs))
		})
	}},
	{"a backlog is taken in turns to its end", func(t *tester) {
		inEachLine(t, func(claim driver.Claim, add func(driver.Ref, int, int) driver.Write) {
			random := rand.New(rand.NewPCG(1, 2))
			var writes []driver.Write
			var places []rules.Place
			for i, second := range random.Perm(200) {
				ref := driver.Ref{Tenant: fmt.Sprint(random.IntN(1 + random.IntN(20))), Saga: []string{"a", "b"}[random.IntN(2)], Key: fmt.Sprint(i)}
				priority := random.IntN(3) - 1
				writes = append(writes, add(ref, priority, second))
				places = append(places, rules.Place{Tenant: ref.Tenant, Priority: priority, At: time.Unix(int64(second), 0), ID: writes[i].Run.ID})
			}
			t.apply(writes...)
			for want := rules.InTurn(places, "", len(places)); len(want) > 0; {
				claim.Limit = 1 + random.IntN(30)
				runs := t.claim(claim).Runs
				require.Len(t, runs, min(claim.Limit, len(want)))
				for _, run := range runs {
					require.Equal(t, want[0].ID, run.ID)
					want, claim.After = want[1:], run.Tenant
				}
			}
		})
	}},
	{"runs that fall due later take their turns too", func(t *tester) {
		soon := t.now().Add(100 * time.Millisecond).UTC()
		var writes []driver.Write
		var last *run
		for i, tenant := range []string{"a", "a", "a", "b", "a"} {
			last = t.newRun(fmt.Sprint(tenant, i))
			last.ref.Tenant = tenant
			writes = append(writes, last.createAs(dueAt(soon.Add(time.Duration(i)*time.Microsecond))))
		}
		t.apply(writes...)
		want := t.find(last)
		for t.now().Before(want.Due) {
			time.Sleep(10 * time.Millisecond)
		}
		require.Equal(t, []string{"a0", "b3"}, keysOf(t.claim(due(2)).Runs))
		require.Equal(t, want, t.find(last), "a run that was not taken is as it was")
		require.Equal(t, []string{"a1", "a2", "a4"}, keysOf(t.claim(due(5)).Runs))
	}},
	{"concurrent claims of a queue never share a run", func(t *tester) {
		var writes []driver.Write
		var want []string
		for i := range 60 {
			r := t.newRun(fmt.Sprintf("%02d", i))
			r.ref.Tenant = fmt.Sprint(i % 7)
			writes, want = append(writes, r.createAs(queuedAt("office", past))), append(want, r.ref.Key)
		}
		t.apply(writes...)
		got := make([][]string, 6)
		t.race(len(got), func(i int) error {
			claimed, err := t.store.Claim(t.Context(), fromQueue("office", 8))
			got[i] = keysOf(claimed.Runs)
			return err
		})
		require.ElementsMatch(t, want, append(slices.Concat(got...), keysOf(t.claim(fromQueue("office", 60)).Runs)...))
	}},
}
