package bunstore_test

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"golang.org/x/sync/errgroup"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/storetest/faulty"
	"github.com/folio/folio/stores/storetest/testdb"
)

func TestOnlyTheWritesThatNeedALockedRowAreBlocked(t *testing.T) {
	each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		take := func(sequence, key string) driver.Write {
			return driver.Write{Numbers: []saga.Number{{Sequence: sequence, Key: key}}}
		}
		record := func(version int64) driver.Write {
			return driver.Write{Records: []driver.Record{{Key: "held", Version: version}}}
		}
		commit(t, store, take("held", "first"))
		commit(t, store, record(0))
		tx := begin(t, store.DB(), nil)
		for _, w := range []driver.Write{take("held", "second"), record(1), creation(1, "held")} {
			require.NoError(t, commit(t, store.Tx(tx), w).Err)
		}

		blocked := []driver.Write{take("held", "a"), creation(2, "held"), take("held", "b"), record(1)}
		var writes []driver.Write
		for i, w := range blocked {
			writes = append(writes, w, take("free", fmt.Sprint(i)), creation(byte(10+i), fmt.Sprint(i)))
		}
		applied, err := store.Commit(patient(t), writes)
		require.NoError(t, err)
		for i := range blocked {
			require.Equal(t, driver.Applied{Err: driver.ErrBlocked}, applied[3*i])
			require.Equal(t, []int64{int64(i + 1)}, applied[3*i+1].Numbers)
			require.NoError(t, applied[3*i+2].Err)
		}

		require.NoError(t, tx.Commit())
		applied, err = store.Commit(patient(t), blocked)
		require.NoError(t, err)
		require.Equal(t, []int64{3}, applied[0].Numbers)
		require.ErrorIs(t, applied[1].Err, driver.ErrStale)
		require.Equal(t, []int64{4}, applied[2].Numbers)
		require.ErrorIs(t, applied[3].Err, driver.ErrContended)
	})
}

func TestAnOpenTransactionHoldsUpOnlyItsOwnKey(t *testing.T) {
	for name, end := range map[string]func(bun.Tx) error{"commit": bun.Tx.Commit, "rollback": bun.Tx.Rollback} {
		t.Run(name, func(t *testing.T) {
			each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
				store, ctx := open(t, location), patient(t)
				run(t, store.DB(), createInvoices)
				var refused atomic.Bool
				issue := invoicing(store, nil)
				engine := work(t, faulty.New(store, func(_ context.Context, call *faulty.Call, do func() error) error {
					err := do()
					for _, applied := range call.Applied {
						refused.CompareAndSwap(false, applied.Err != nil)
					}
					return err
				}), issue)
				tx := begin(t, store.DB(), nil)
				_, err := issue.Start(ctx, engine, "contested", saga.In(store.Tx(tx)))
				require.NoError(t, err)
				var again errgroup.Group
				var number int64
				again.Go(func() (err error) {
					number, err = issue.Run(ctx, engine, "contested")
					return err
				})
				eventually(t, "the second start is blocked", refused.Load)

				require.NoError(t, forOrders(20, func(id string) error {
					_, err := issue.Run(ctx, engine, id)
					return err
				}))
				require.NoError(t, end(tx))
				require.NoError(t, again.Wait())
				require.EqualValues(t, 21, number)
				requireInvoices(t, store.DB(), 21)
			})
		})
	}
}

// mutingProxy lets no more replies through on the connection that carries the
// next one after it is armed. The server has then done what it was asked.
type mutingProxy struct{ armed atomic.Bool }

func (p *mutingProxy) before(t *testing.T, location string) string {
	u, err := url.Parse(location)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn, mutes func() bool) {
		defer to.Close()
		for data, muted := make([]byte, 64<<10), false; ; {
			n, err := from.Read(data)
			if err != nil {
				return
			}
			if muted = muted || mutes(); !muted {
				_, _ = to.Write(data[:n])
			}
		}
	}
	go func(address string) {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", address); err == nil {
				go pass(server, client, func() bool { return false })
				go pass(client, server, func() bool { return p.armed.Swap(false) })
			}
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	return u.String()
}

func TestASilentConnectionCostsNoLeaseAndNoError(t *testing.T) {
	each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
		var proxy mutingProxy
		var commits, muteAt, calls atomic.Int64
		store := faulty.New(open(t, proxy.before(t, location)), func(_ context.Context, call *faulty.Call, do func() error) error {
			if call.Method == "Commit" && commits.Add(1) == muteAt.Load() {
				proxy.armed.Store(true)
			}
			return do()
		})
		send := saga.Step[string, int64]{Name: "send", Do: func(context.Context, *saga.Call, string) (int64, error) { return calls.Add(1), nil }}
		issue := saga.Define("issue", keys.Order, func(r *saga.Run, id string) (int64, error) { return send.Call(r, id) })
		settings := config(store)
		settings.Lease = 30 * time.Second
		engine, err := saga.New(settings, issue)
		require.NoError(t, err)
		for nth := int64(1); nth <= 2; nth++ { // the creation, and then the result
			muteAt.Store(commits.Load() + nth)
			result, err := issue.Run(patient(t), engine, fmt.Sprint(nth))
			require.NoError(t, err)
			require.Equal(t, nth, result)
			require.Greater(t, commits.Load(), muteAt.Load(), "the write was not repeated")
			require.Zero(t, find(t, store, fmt.Sprint(nth)).Epoch, "the run was claimed")
		}
		require.NoError(t, engine.Stop(patient(t)))
	})
}

func TestTheEngineKeepsConnectionsOfItsOwn(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		store, ctx := open(t, location), patient(t)
		for range store.DB().Stats().MaxOpenConnections {
			conn, err := store.DB().Conn(ctx)
			require.NoError(t, err)
			defer conn.Close()
		}
		echo := saga.Define("echo", keys.Order, func(_ *saga.Run, id string) (string, error) { return id, nil })
		engine := work(t, store, echo)
		_, err := echo.Run(ctx, engine, "1")
		require.NoError(t, err)
		runs, err := engine.List(ctx, saga.Filter{})
		require.NoError(t, err)
		require.Len(t, runs, 1)
	})
}
