package upgrade

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

var save = flag.String("save", "", "write the databases of a new storage format, such as v2, to testdata")

const between = ";\n\n"

func TestSaveANewFormat(t *testing.T) {
	if *save == "" {
		t.Skip("runs with -save")
	}
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		ctx, a := t.Context(), boot(t, db.Store, "old release")
		reach := func(name string, key keys.Key, state saga.State) {
			require.Eventually(t, func() bool { return must(a.Inspect(ctx, name, key)).State == state }, time.Minute, 10*time.Millisecond)
		}
		leave := func(id string, fault providertest.Fault, state saga.State) {
			a.sim.Inject(fault)
			must(a.issue.Start(ctx, a.Engine, sale(id)))
			reach("issue", keys.Order(id), state)
		}
		leave("pruned", providertest.Fault{}, saga.Completed)
		require.Equal(t, 1, must(a.Prune(ctx, 0, 1)))
		leave("sent", providertest.Fault{}, saga.Completed)
		must(a.credit.Run(ctx, a.Engine, refund(1, 60)))
		leave("refused", providertest.Fault{Reply: providertest.Reply{Status: 400, Body: `{"code":"API400","message":"no such buyer"}`}}, saga.Rejected)
		leave("unknown", providertest.Fault{LoseRequest: true}, saga.Waiting)
		leave("parked", providertest.Fault{Reply: providertest.Reply{Status: 404}}, saga.Parked)
		for _, id := range []string{"approved", "cancelled"} {
			must(a.checkout.Start(ctx, a.Engine, id))
			reach("checkout", keys.Order(id), saga.Waiting)
		}
		stall := providertest.NewGate()
		defer stall.Release()
		leave("crashed", providertest.Fault{StallBefore: stall}, saga.Running)
		require.NoError(t, stall.Wait(ctx))

		require.NoError(t, os.MkdirAll("testdata", 0o755))
		file, err := os.OpenFile(fmt.Sprintf("testdata/%s-%s.sql", *save, db.Kind), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		require.NoError(t, err, "a saved format is never replaced")
		must(file.WriteString(dump(t, db.Store.(*bunstore.Store).DB())))
		require.NoError(t, file.Close())
	}, testdb.SQLite, testdb.Postgres, testdb.MySQL)
}

// dump returns the schema and every row as SQL.
func dump(t *testing.T, db *bun.DB) string {
	script := []string{strings.TrimSuffix(must(bunstore.Schema(db.Dialect().Name())), ";\n")}
	for _, table := range strings.Fields("folio_runs folio_journal folio_labels folio_records folio_counters folio_numbers") {
		rows, err := db.QueryContext(t.Context(), "SELECT * FROM "+table)
		require.NoError(t, err)
		for columns := len(must(rows.Columns())); rows.Next(); {
			values, into := make([]any, columns), make([]any, columns)
			for i := range values {
				into[i] = &values[i]
			}
			require.NoError(t, rows.Scan(into...))
			for i, value := range values {
				if data, ok := value.([]byte); ok && data == nil {
					values[i] = []byte{}
				}
			}
			script = append(script, db.QueryGen().FormatQuery("INSERT INTO "+table+" VALUES (?"+strings.Repeat(", ?", columns-1)+")", values...))
		}
		require.NoError(t, rows.Err())
	}
	// The dead process's lease has run out, whatever the reader's clock says.
	return strings.Join(append(script, "UPDATE folio_runs SET due = 1 WHERE state = 'running'\n"), between)
}
