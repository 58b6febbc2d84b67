package console_test

import (
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/storetest/testdb"
)

var (
	benchRuns  = flag.Int("runs", 20_000, "how many runs BenchmarkPages stores")
	benchStore = flag.String("store", "sqlite", "the store of BenchmarkPages: memory, sqlite, postgres or mysql")
)

// fill copies real runs, journals included, under new keys and start times: of
// every 1,000, two are parked, one is waiting in doubt, seven are waiting, and
// the rest are completed. All have a label.
func fill(w *world, runs int) {
	w.start("completed", "send", nil, saga.Completed)
	w.start("token", "send", errCredentials, saga.Parked)
	w.start("unknown", "send", errTimeout, saga.Parked)
	w.start("doubtful", "notify", errTimeout, saga.Waiting)
	w.start("waiting", "notify", saga.Later(0, nil), saga.Waiting)
	ctx := w.t.Context()
	var models []driver.RunWrite
	for _, key := range []string{"completed", "token", "unknown", "doubtful", "waiting"} {
		found, err := w.store.Find(ctx, []saga.Ref{{Saga: "ship", Key: key}})
		require.NoError(w.t, err)
		entries, err := w.store.Journal(ctx, found[0].ID, 0)
		require.NoError(w.t, err)
		models = append(models, driver.RunWrite{Epoch: found[0].Epoch, Entries: entries, Status: &found[0].Status})
	}
	first := time.Now().Add(-time.Duration(runs) * 30 * time.Second)
	var writes []driver.Write
	for i := range runs {
		run := models[0]
		if n := i % 1000; n < 10 {
			run = models[min(n+1, 4)]
		}
		binary.BigEndian.PutUint64(run.ID[:], uint64(first.Add(time.Duration(i)*30*time.Second).UnixMicro()))
		run.Create = &driver.NewRun{
			Ref: saga.Ref{Saga: "ship", Key: "pedido-" + strconv.Itoa(i)}, Fingerprint: make([]byte, sha256.Size),
			Labels: []string{"shop=" + strconv.Itoa(i%97)},
		}
		if writes = append(writes, driver.Write{Run: &run}); len(writes) == 2000 || i == runs-1 {
			applied, err := w.store.Commit(ctx, writes)
			require.NoError(w.t, err)
			for _, a := range applied {
				require.NoError(w.t, a.Err)
			}
			writes = nil
		}
	}
}

// BenchmarkPages times each page over loopback HTTP, on a store of -runs runs.
func BenchmarkPages(b *testing.B) {
	w := newWorld(b, testdb.New(b, testdb.Kind(*benchStore)).Store)
	fill(w, *benchRuns)
	fanOut(b, w.store, 30_000)
	_, err := w.ship.Run(b.Context(), w.worker, order{"large", strings.Repeat("x", 20<<20)})
	require.NoError(b, err)

	middle := "pedido-" + strconv.Itoa(*benchRuns/2000*1000+1)
	for _, page := range [][2]string{
		{"attention", ""},
		{"search", "?q=" + middle},
		{"runs", "runs"},
		{"runs-deep", "runs?after=" + read[listing](w.client, "?q="+middle).Runs[0].ID.String()},
		{"runs-unknown", "runs?state=unknown"},
		{"runs-cause", "runs?cause=bad_credentials"},
		{"runs-no-such-cause", "runs?cause=drift"},
		{"runs-label", "runs?label=shop%3D7"},
		{"runs-label-parked", "runs?label=shop%3D7&state=parked"},
		{"run", at("run", middle)},
		{"step", at("step", middle) + "&step=2"},
		{"confirm-settle", at("settle", middle) + "&step=2"},
		{"confirm-retry-all", "retry-all?state=parked"},
		{"run-of-30000-steps", "run?saga=batch&key=wide"},
		{"run-of-20MB", at("run", "large")},
	} {
		b.Run(page[0], func(b *testing.B) {
			c := *w.client
			c.t = b
			var r response
			var times []float64
			for b.Loop() {
				began := time.Now()
				r = c.get(page[1])
				times = append(times, time.Since(began).Seconds()*1000)
			}
			slices.Sort(times)
			require.Equal(b, 200, r.Status)
			b.ReportMetric(times[0], "best-ms")
			b.ReportMetric(times[len(times)/2], "median-ms")
			b.ReportMetric(float64(len(r.Body))/1000, "kB/page")
		})
	}
}
