package memory_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/memory"
)

// Package storetest runs its suite on this store.

func TestLeasesFollowAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		create := &saga.RunWrite{ID: saga.RunID{1}, Create: &saga.NewRun{Ref: saga.Ref{Saga: "issue", Key: "a"}}, Lease: time.Hour}
		_, err := store.Commit(t.Context(), []saga.Write{{Run: create}})
		require.NoError(t, err)
		for want, wait := range []time.Duration{time.Hour - time.Microsecond, time.Microsecond} {
			time.Sleep(wait)
			claimed, err := store.Claim(t.Context(), saga.Claim{Sagas: []string{"issue"}, Limit: 1, Lease: time.Hour})
			require.NoError(t, err)
			require.Len(t, claimed.Runs, want)
		}
	})
}
