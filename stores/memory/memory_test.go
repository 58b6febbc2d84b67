package memory_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/memory"
)

// Package storetest runs its suite on this store.

func TestLeasesFollowAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		create := &driver.RunWrite{ID: saga.RunID{1}, Create: &driver.NewRun{Ref: saga.Ref{Saga: "issue", Key: "a"}}, Lease: time.Hour}
		_, err := store.Commit(t.Context(), []driver.Write{{Run: create}})
		require.NoError(t, err)
		for want, wait := range []time.Duration{time.Hour - time.Microsecond, time.Microsecond} {
			time.Sleep(wait)
			claimed, err := store.Claim(t.Context(), driver.Claim{Sagas: []string{"issue"}, Limit: 1, Lease: time.Hour})
			require.NoError(t, err)
			require.Len(t, claimed.Runs, want)
		}
	})
}
