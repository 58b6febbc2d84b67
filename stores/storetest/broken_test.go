package storetest_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/memory"
	"github.com/folio/folio/stores/storetest"
)

// broken is the memory store with a fault that a real one might have.
type broken struct {
	saga.Store
	// before changes a write, which it may do freely, on its way in.
	before func(s saga.Store, w *driver.Write)
	commit func(ctx context.Context, s saga.Store, writes []driver.Write) ([]driver.Applied, error)
	claim  func(ctx context.Context, s saga.Store, claim driver.Claim) (driver.Claimed, error)
	prune  func(ctx context.Context, s saga.Store, before time.Time, limit int) ([]driver.StoredRun, error)

	// journal changes what Prune is given.
	journal func(s saga.Store, left *driver.Pruned)

	caughtBy string
}

func (b broken) Commit(ctx context.Context, writes []driver.Write) ([]driver.Applied, error) {
	if b.commit != nil {
		return b.commit(ctx, b.Store, writes)
	}
	writes = slices.Clone(writes)
	for i := range writes {
		w := &writes[i]
		if w.Run != nil {
			w.Run = new(*w.Run)
		}
		w.Records, w.Numbers = slices.Clone(w.Records), slices.Clone(w.Numbers)
		if b.before != nil {
			b.before(b.Store, w)
		}
	}
	return b.Store.Commit(ctx, writes)
}

func (b broken) Claim(ctx context.Context, claim driver.Claim) (driver.Claimed, error) {
	if b.claim != nil {
		return b.claim(ctx, b.Store, claim)
	}
	return b.Store.Claim(ctx, claim)
}

func (b broken) Prunable(ctx context.Context, before time.Time, limit int) ([]driver.StoredRun, error) {
	if b.prune != nil {
		return b.prune(ctx, b.Store, before, limit)
	}
	return b.Store.Prunable(ctx, before, limit)
}

func (b broken) Prune(ctx context.Context, journals []driver.Pruned) (int, error) {
	if b.journal != nil {
		for i := range journals {
			b.journal(b.Store, &journals[i])
		}
	}
	return b.Store.Prune(ctx, journals)
}

func current(s saga.Store, id saga.RunID) (run driver.StoredRun) {
	runs, _ := s.List(context.Background(), driver.RunQuery{From: id, Limit: 1000})
	if len(runs) > 0 {
		run = runs[len(runs)-1]
	}
	return run
}

var faults = map[string]broken{
	"ignores the epoch": {caughtBy: "claims/an expired lease passes on and fences its owner", before: func(s saga.Store, w *driver.Write) {
		if w.Run != nil && w.Run.Create == nil {
			w.Run.Epoch = current(s, w.Run.ID).Epoch
		}
	}},
	"appends a repeated write": {caughtBy: "runs/a repeated commit is stale and changes nothing", before: func(s saga.Store, w *driver.Write) {
		if w.Run != nil && w.Run.Create == nil {
			w.Run.Length = current(s, w.Run.ID).Length
		}
	}},
	"lets the last writer win": {caughtBy: "records/a record changes only from its version", before: func(s saga.Store, w *driver.Write) {
		for i, record := range w.Records {
			stored, _ := s.Records(context.Background(), []string{record.Key})
			w.Records[i].Version = stored[0].Version
		}
	}},
	"folds case": {caughtBy: "bytes/text is compared byte for byte", before: func(_ saga.Store, w *driver.Write) {
		for i := range w.Numbers {
			w.Numbers[i].Key = strings.ToLower(w.Numbers[i].Key)
		}
	}},
	"indexes a prefix of the key": {caughtBy: "bytes/the longest names differ in their last byte", before: func(_ saga.Store, w *driver.Write) {
		for i, number := range w.Numbers {
			w.Numbers[i].Key = number.Key[:min(len(number.Key), 767)]
		}
	}},
	"keeps whole seconds": {caughtBy: "runs/a run is found as it was written", before: func(_ saga.Store, w *driver.Write) {
		if w.Run != nil && w.Run.Status != nil {
			w.Run.Status = new(*w.Run.Status)
			w.Run.Status.Due = w.Run.Status.Due.Truncate(time.Second)
		}
	}},
	"wakes only resting runs": {caughtBy: "wakes/a marked run cannot go to sleep", before: func(s saga.Store, w *driver.Write) {
		w.Wake = slices.DeleteFunc(slices.Clone(w.Wake), func(id saga.RunID) bool { return current(s, id).State == saga.Running })
	}},
	"loses the middle of a long write": {caughtBy: "engine/another process finishes a dead one's run", before: func(_ saga.Store, w *driver.Write) {
		if w.Run != nil && len(w.Run.Entries) > 1 {
			w.Run.Entries = slices.Clone(w.Run.Entries)
			w.Run.Entries[1] = nil
		}
	}},
	"takes numbers outside the transaction": {caughtBy: "batches/one bad write fails alone",
		before: func(s saga.Store, w *driver.Write) {
			_, _ = s.Commit(context.Background(), []driver.Write{{Numbers: w.Numbers}})
		}},
	"fails the whole batch": {caughtBy: "batches/one bad write fails alone",
		commit: func(ctx context.Context, s saga.Store, writes []driver.Write) ([]driver.Applied, error) {
			applied, err := s.Commit(ctx, writes)
			for _, a := range applied {
				err = errors.Join(err, a.Err)
			}
			return applied, err
		}},
	"reorders a batch": {caughtBy: "batches/random batches match a model",
		commit: func(ctx context.Context, s saga.Store, writes []driver.Write) ([]driver.Applied, error) {
			writes = slices.Clone(writes)
			slices.Reverse(writes)
			applied, err := s.Commit(ctx, writes)
			slices.Reverse(applied)
			return applied, err
		}},
	"claims without a lease": {caughtBy: "claims/concurrent claims never share a run",
		claim: func(ctx context.Context, s saga.Store, claim driver.Claim) (driver.Claimed, error) {
			claim.Lease = 0
			return s.Claim(ctx, claim)
		}},
	"drops the entries to keep": {caughtBy: "pruning/the entries to keep replace the journal",
		journal: func(_ saga.Store, left *driver.Pruned) { left.Entries = nil }},
	"prunes entries that nobody has read": {caughtBy: "pruning/a run that changed since it was read is passed over",
		journal: func(s saga.Store, left *driver.Pruned) { left.Length = current(s, left.ID).Length }},
	"forgets the dates of numbers": {caughtBy: "sequences/a date is fixed with its number and never goes back", before: func(_ saga.Store, w *driver.Write) {
		for i := range w.Numbers {
			w.Numbers[i].At = time.Time{}
		}
	}},
	"completes a marked run": {caughtBy: "wakes/a marked run that would complete is claimed once more", before: func(s saga.Store, w *driver.Write) {
		if w.Run != nil && w.Run.Status != nil && w.Run.Status.State == saga.Completed {
			// A renewal clears the mark.
			_, _ = s.Commit(context.Background(), []driver.Write{{Run: &driver.RunWrite{ID: w.Run.ID, Epoch: w.Run.Epoch, Lease: time.Hour}}})
		}
	}},
	"prunes recent runs": {caughtBy: "pruning/pruning deletes only the journals of old finished runs",
		prune: func(ctx context.Context, s saga.Store, _ time.Time, limit int) ([]driver.StoredRun, error) {
			return s.Prunable(ctx, time.Now(), limit)
		}},
}

// The suite fails its test, so each fault is run in a process of its own.
func TestSuiteCatchesBrokenStores(t *testing.T) {
	const variable = "STORETEST_FAULT"
	if fault, child := os.LookupEnv(variable); child {
		storetest.Run(t, func(*testing.T) saga.Store {
			store := faults[fault]
			store.Store = memory.New()
			return store
		})
		return
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			check := "TestSuiteCatchesBrokenStores/" + strings.ReplaceAll(fault.caughtBy, " ", "_")
			for fault, verdict := range map[string]string{name: "--- FAIL: ", "none": "--- PASS: "} {
				cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", check)
				cmd.Env = append(os.Environ(), variable+"="+fault, "GORACE=atexit_sleep_ms=0")
				output, _ := cmd.CombinedOutput()
				require.Contains(t, string(output), verdict+check)
			}
		})
	}
}
