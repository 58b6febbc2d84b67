package upgrade

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

var databases = []testdb.Kind{testdb.SQLite, testdb.Postgres, testdb.MySQL}

// restore loads a saved database, and then opens it as an application would.
func restore(t *testing.T, kind testdb.Kind, path string) *bunstore.Store {
	location := testdb.URL(t, kind)
	// A store under another prefix lends its connection and leaves the tables alone.
	other := must(testdb.Open(t.Context(), location, bunstore.TablePrefix("other_")))
	for statement := range strings.SplitSeq(strings.ReplaceAll(string(must(os.ReadFile(path))), "\r\n", "\n"), between) {
		_, err := other.DB().DB.ExecContext(t.Context(), statement)
		require.NoError(t, err, "%.200s", statement)
	}
	require.NoError(t, other.Close())
	store := must(testdb.Open(t.Context(), location))
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

// eachSaved restores every database in a folder.
func eachSaved(t *testing.T, folder string, test func(context.Context, *testing.T, *bunstore.Store)) {
	for _, kind := range databases {
		saved := must(filepath.Glob(fmt.Sprintf("%s/*-%s.sql", folder, kind)))
		require.NotEmpty(t, saved)
		for _, path := range saved {
			t.Run(filepath.Base(path), func(t *testing.T) {
				t.Parallel()
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
				defer cancel()
				test(ctx, t, restore(t, kind, path))
			})
		}
	}
}

func TestSavedDatabasesOpenAndTheirRunsFinish(t *testing.T) {
	eachSaved(t, "testdata", func(ctx context.Context, t *testing.T, store *bunstore.Store) {
		a := boot(t, store, "new release")
		go a.Work(ctx)
		finishInvoices(ctx, t, a)
		finishCheckouts(ctx, t, a)
	})
}

func finishInvoices(ctx context.Context, t *testing.T, a *app) {
	_, err := a.issue.Run(ctx, a.Engine, sale("refused"))
	assert.ErrorIs(t, err, saga.ErrRejected)
	assert.ErrorContains(t, err, "no such buyer")
	_, err = a.issue.Run(ctx, a.Engine, sale("parked"))
	assert.ErrorIs(t, err, saga.ErrParked)
	_, err = a.issue.Run(ctx, a.Engine, order{"pruned", decimal.NewFromInt(101)})
	assert.ErrorIs(t, err, saga.ErrConflict)
	_, err = a.credit.Run(ctx, a.Engine, refund(2, 60))
	assert.ErrorIs(t, err, steps.ErrOverCredit)
	assert.Equal(t, "2", must(a.credit.Run(ctx, a.Engine, refund(3, 40))).Number)

	must(a.RetryAll(ctx, saga.Filter{Saga: "issue", States: []saga.State{saga.Parked, saga.Waiting}}, operator))
	for id, number := range map[string]string{"pruned": "1", "sent": "2", "unknown": "4", "parked": "5", "crashed": "6", "new": "7"} {
		assert.Equal(t, number, must(a.issue.Run(ctx, a.Engine, sale(id))).Number, id)
	}
	var sent []string
	for _, doc := range a.sim.Documents() {
		sent = append(sent, doc.Key+" "+string(doc.Body))
	}
	assert.ElementsMatch(t, []string{
		"bd1f0582-52e6-52c4-a1a2-4c1b47d3cc0c <Invoice><ID>4</ID><Note>pedido-unknown old release</Note></Invoice>",
		"de4c3142-06ab-57ee-bbb3-5a6955e57795 <Invoice><ID>5</ID><Note>pedido-parked old release</Note></Invoice>",
		"5fa0a764-2a65-58dc-a081-c73e4b682188 <Invoice><ID>6</ID><Note>pedido-crashed old release</Note></Invoice>",
		"df3427d5-9846-525a-8177-8991b7e40698 <Invoice><ID>7</ID><Note>pedido-new new release</Note></Invoice>",
		"b6d6aed2-2e4d-5a97-9301-413be7a6f128 <Invoice><ID>2</ID><Note>devolucion-sent-3 new release</Note></Invoice>",
	}, sent, "only what was unfinished, with the old bytes under the old keys")

	var audit []string
	ledger := steps.NewLedger(a.Engine)
	for line, err := range ledger.Audit(ctx, steps.Book{Series: "invoices"}, 0) {
		require.NoError(t, err)
		audit = append(audit, string(line.Status))
	}
	assert.Equal(t, []string{"sent", "annulled", "rejected", "sent", "sent", "sent", "sent"}, audit)
	assert.Contains(t, string(must(ledger.Evidence(ctx, keys.Order("sent"))).Body), "pedido-sent old release")
}

func finishCheckouts(ctx context.Context, t *testing.T, a *app) {
	require.NoError(t, approval.Send(ctx, a.Engine, keys.Order("approved"), "by finance"))
	assert.Equal(t, "[shelf of approved-a shelf of approved-b] by finance", must(a.checkout.Run(ctx, a.Engine, "approved")))

	require.NoError(t, a.Cancel(ctx, "checkout", keys.Order("cancelled"), operator))
	_, err := a.checkout.Run(ctx, a.Engine, "cancelled")
	require.ErrorIs(t, err, saga.ErrCancelled)
	require.Len(t, a.effects, 2)
	assert.Equal(t, []string{"restock shelf of cancelled-b", "restock shelf of cancelled-a"}, []string{<-a.effects, <-a.effects})
}
