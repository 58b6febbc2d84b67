package bunstore_test

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

var backlog = flag.Int("backlog", 20_000, "runs for TestClaimCostsTheSameInAnyBacklog, a thousand to a tenant")

// addBacklog stores runs of 20 tenants or more, half due and half queued, and
// beside every tenth a tenant that has only a sleeping run.
func addBacklog(t *testing.T, store saga.Store, from, to int) {
	tenants := max(20, to/1000)
	var writes []driver.Write
	add := func(id int, tenant string, status driver.Status) {
		w := creation(0, fmt.Sprint(id))
		status.State = saga.Waiting
		w.Run.ID, w.Run.Lease, w.Run.Status = historicID(id), 0, &status
		w.Run.Create.Tenant, w.Run.Create.Priority = tenant, id%3
		writes = append(writes, w)
	}
	for i := from; i < to; i++ {
		tenant, at := fmt.Sprintf("t%04d", i/2%tenants), time.Unix(int64(i+1), 0)
		add(2*i, tenant, []driver.Status{{Due: at}, {Queue: "office", Queued: at}}[i%2])
		if i%10 == 0 {
			add(2*i+1, fmt.Sprint(tenant, " asleep ", i), driver.Status{Due: time.Now().Add(time.Hour)})
		}
		if len(writes) >= 500 || i == to-1 {
			_, err := store.Commit(t.Context(), writes)
			require.NoError(t, err)
			writes = nil
		}
	}
}

func claimCost(t *testing.T, kind testdb.Kind, store *bunstore.Store, claim driver.Claim) int {
	conn, err := store.DB().Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	tx, err := conn.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, tx.Rollback()) }()
	before := reads(t, kind, conn, tx)
	claim.Sagas, claim.Lease = []string{"issue", "refund"}, time.Hour
	claimed, err := store.Tx(tx).Claim(t.Context(), claim)
	require.NoError(t, err)
	require.Len(t, claimed.Runs, claim.Limit)
	return reads(t, kind, conn, tx) - before
}

func TestClaimCostsTheSameInAnyBacklog(t *testing.T) {
	each(t, databases, func(t *testing.T, kind testdb.Kind, location string) {
		if kind == testdb.SQLite { // small pages, so that a scan reads many
			run(t, plainDB(t, location, 1), "PRAGMA page_size = 512; CREATE TABLE first (n)")
		}
		store := newStore(t, plainDB(t, location, 1))
		analyze := func() {
			run(t, store.DB(), map[bool]string{true: "ANALYZE TABLE ", false: "ANALYZE "}[kind == testdb.MySQL]+"folio_runs")
		}
		claims := []driver.Claim{{Limit: 16, After: "t0010"}, {Limit: 16, After: "t0010", Queue: "office", Skip: []string{"t0012"}}, {}}
		analyze()
		addBacklog(t, store, 0, 1000)
		var small []int
		for _, claim := range claims {
			small = append(small, claimCost(t, kind, store, claim))
		}
		addBacklog(t, store, 1000, *backlog)
		for _, statistics := range []string{"stale", "fresh"} {
			for i, claim := range claims {
				claim.After = "t0005" // other runs, or pgx would reuse its plan for the small table
				cost := claimCost(t, kind, store, claim)
				t.Logf("claim %d: %d reads, then %d with %s statistics", i, small[i], cost, statistics)
				assert.Positive(t, cost)
				assert.LessOrEqual(t, cost, min(2*small[i]+20, 3000), "deeper trees may cost a little more")
			}
			analyze()
		}
	})
}

func TestRunsThatFallDueTogetherAreEachClaimedOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		const runs = 1500
		var writes []driver.Write
		for i := range runs {
			w := creation(0, fmt.Sprint(i))
			w.Run.ID, w.Run.Lease, w.Run.Create.Tenant = historicID(i), time.Millisecond, fmt.Sprint(i%3)
			writes = append(writes, w)
		}
		_, err := db.Store.Commit(t.Context(), writes)
		require.NoError(t, err)
		var mu sync.Mutex
		var claimers errgroup.Group
		var ids []string
		for range 3 {
			claimers.Go(func() error {
				for ctx, done := patient(t), false; !done; {
					claimed, err := db.Store.Claim(ctx, driver.Claim{Sagas: []string{"issue"}, Limit: 100, Lease: time.Hour})
					if err != nil {
						return err
					}
					mu.Lock()
					for _, run := range claimed.Runs {
						ids = append(ids, run.ID.String())
					}
					done = len(ids) >= runs
					mu.Unlock()
				}
				return nil
			})
		}
		require.NoError(t, claimers.Wait())
		slices.Sort(ids)
		require.Len(t, ids, runs)
		require.Len(t, slices.Compact(ids), runs)
	})
}
