package bunstore_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/storetest/testdb"
)

// lossyProxy cuts a connection instead of passing a reply on, now and then, for
// as long as it has cuts left. The server has then done what it was asked.
type lossyProxy struct{ cuts atomic.Int64 }

func (p *lossyProxy) before(t *testing.T, location string) string {
	u, err := url.Parse(location)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func(server string) {
		for seed := uint64(0); ; seed++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, server, rand.New(rand.NewPCG(seed, 1)))
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	return u.String()
}

func (p *lossyProxy) relay(client net.Conn, address string, dice *rand.Rand) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	for reply := make([]byte, 64<<10); ; {
		n, err := server.Read(reply)
		if err != nil || dice.IntN(12) == 0 && p.cuts.Add(-1) >= 0 {
			return
		}
		if _, err := client.Write(reply[:n]); err != nil {
			return
		}
	}
}

// insist runs an order as a caller does who is told that the store is down.
func insist(ctx context.Context, issue *saga.Saga[string, int64], engine *saga.Engine, id string) error {
	for {
		_, err := issue.Run(ctx, engine, id)
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestDroppedConnectionsLoseAndRepeatNothing(t *testing.T) {
	each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
		var proxy lossyProxy
		store := open(t, proxy.before(t, location))
		run(t, store.DB(), createInvoices)
		issue, ctx := invoicing(store, nil), patient(t)
		engine := work(t, store, issue)

		const orders, cuts = 40, 30
		proxy.cuts.Store(cuts)
		require.NoError(t, forOrders(orders, func(id string) error { return insist(ctx, issue, engine, id) }))
		require.Less(t, proxy.cuts.Swap(0), int64(cuts-10), "too few connections were cut")
		requireInvoices(t, open(t, location).DB(), orders)
	})
}
