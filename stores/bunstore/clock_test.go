package bunstore_test

import (
	"context"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/storetest/testdb"
)

// SQLite is left out: all who share a file share a clock.
func TestAWorkersOwnClockDecidesNothing(t *testing.T) {
	each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		leased, retrying := creation(1, "leased"), creation(2, "retrying")
		leased.Run.Lease = 5 * time.Minute
		retrying.Run.Lease, retrying.Run.Status = 0, &driver.Status{State: saga.Waiting, Due: now(t, store).Add(5 * time.Minute)}
		commit(t, store, leased)
		commit(t, store, retrying)

		for i, skew := range []time.Duration{10 * time.Minute, -10 * time.Minute} {
			before := now(t, store)
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(before.Add(skew)))
				skewed := open(t, location)
				issue := saga.Define("issue", keys.Order, func(*saga.Run, string) (bool, error) { return true, nil })
				engine, err := saga.New(config(skewed), issue)
				require.NoError(t, err)
				go engine.Work(t.Context())
				time.Sleep(100 * time.Millisecond)
				require.NoError(t, engine.Stop(context.Background()))
				commit(t, skewed, creation(byte(3+i), skew.String()))
			})
			require.WithinRange(t, find(t, store, skew.String()).Due, before.Add(time.Hour), now(t, store).Add(time.Hour))
		}
		require.Zero(t, find(t, store, "leased").Epoch)
		require.Zero(t, find(t, store, "retrying").Epoch)
	})
}

func TestSessionsInOtherZonesAgreeOnEveryInstant(t *testing.T) {
	each(t, servers, func(t *testing.T, kind testdb.Kind, location string) {
		zoned := func(offset string) saga.Store {
			if kind == testdb.MySQL {
				return open(t, with(location, "time_zone="+url.QueryEscape("'"+offset+"'")))
			}
			return open(t, with(location, "timezone="+url.QueryEscape("UTC"+offset)))
		}
		east, west := zoned("+08:00"), zoned("-06:00")
		before, w := now(t, west), creation(1, "a")
		w.Run.Lease = 300 * time.Millisecond
		commit(t, east, w)
		due := find(t, west, "a").Due
		require.WithinRange(t, due, before.Add(w.Run.Lease), now(t, west).Add(w.Run.Lease))
		require.Equal(t, due, find(t, east, "a").Due)
		require.WithinDuration(t, time.Now(), due, 30*time.Minute)
	})
}

func now(t *testing.T, store saga.Store) time.Time {
	now, err := store.Now(t.Context())
	require.NoError(t, err)
	return now
}
