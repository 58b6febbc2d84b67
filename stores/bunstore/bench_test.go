package bunstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/storetest/testdb"
)

// BenchmarkSagas makes the store's calls for sagas of three steps, a batch at a
// time and without an engine. With a ledger, each also takes a number and writes
// two records in each commit.
func BenchmarkSagas(b *testing.B) {
	for _, kind := range databases {
		for _, ledger := range []bool{false, true} {
			for _, batch := range []int{1, 64} {
				b.Run(fmt.Sprintf("%s/ledger=%t/batch=%d", kind, ledger, batch), func(b *testing.B) {
					store, done := testdb.New(b, kind).Store, 0
					for ; b.Loop(); done += batch {
						runBatch(b, store, done, batch, ledger)
					}
					b.ReportMetric(float64(done)/b.Elapsed().Seconds(), "sagas/s")
				})
			}
		}
	}
}

func runBatch(b *testing.B, store saga.Store, first, size int, ledger bool) {
	refs, writes, payload := make([]saga.Ref, size), make([]driver.Write, size), make([]byte, 1200)
	for i := range refs {
		refs[i] = ref(fmt.Sprint("pedido-", first+i))
	}
	_, err := store.Find(b.Context(), refs)
	require.NoError(b, err)
	for stage := range int64(4) {
		for i, ref := range refs {
			w := driver.Write{Run: &driver.RunWrite{ID: historicID(first + i), Length: stage, Entries: [][]byte{payload[:250]}}}
			switch stage {
			case 0:
				w.Run.Create, w.Run.Lease, w.Run.Entries[0] = &driver.NewRun{Ref: ref, Fingerprint: payload[:32]}, time.Minute, payload
			case 3:
				w.Run.Status = &driver.Status{State: saga.Completed, Changed: time.Now(), Summary: payload[:100]}
			}
			if ledger {
				w.Records = []driver.Record{{Key: "a/" + ref.Key, Value: payload[:200], Version: stage}, {Key: "b/" + ref.Key, Value: payload[:200], Version: stage}}
			}
			if ledger && stage == 0 {
				w.Numbers = []saga.Number{{Sequence: "invoices", Key: ref.Key}}
			}
			writes[i] = w
		}
		applied, err := store.Commit(b.Context(), writes)
		require.NoError(b, err)
		require.NoError(b, applied[size-1].Err)
	}
}
