package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/sqlite"
	"github.com/folio/folio/stores/storetest/testdb"
)

// arriveOnceDespiteFaults loses the first reply to every file, and kills the
// process while one is on its way.
func (w *world) arriveOnceDespiteFaults(paths []string) {
	var want []string
	for _, path := range paths {
		body, err := os.ReadFile(path)
		require.NoError(w, err)
		want = append(want, string(body))
	}
	w.SetFaults(func(r providertest.Request) providertest.Fault { return providertest.Fault{LoseReply: r.Attempt == 1} })
	w.killInMidSend(paths...)

	assert.Len(w, w.send(paths...).exits(0).lines(), len(paths))
	assert.ElementsMatch(w, want, w.bodies())
	assert.GreaterOrEqual(w, len(w.Requests()), 2*len(paths))
}

func TestFilesArriveOnceAndUntouchedThroughLostRepliesAndAKill(t *testing.T) {
	t.Parallel()
	w := withEConnect(t)
	w.arriveOnceDespiteFaults([]string{
		w.write("plain.xml", "<Invoice><ID>A-1</ID></Invoice>"),
		w.write("windows.XML", "\uFEFF<?xml version=\"1.0\" encoding=\"UTF-8\"?>\r\n<Invoice>\r\n\t<ID>A-2</ID><Name>Muñoz &amp; Zoë</Name>\r\n</Invoice>\r\n"),
		w.write("latin.xml", "<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><Invoice><ID>A-3</ID><Name>Mu\xf1oz</Name></Invoice>"),
		w.write("wide.xml", utf16(t, `<?xml version="1.0" encoding="UTF-16"?><Invoice><ID>A-4</ID></Invoice>`)),
		w.write("note.xml", "<!-- a return -->\n<CreditNote><ID>C-1</ID></CreditNote>\n"),
	})
}

// The examples of the European standard EN 16931 are not Folio's to distribute.
func TestPublishedUBLExamplesArriveOnceAndUntouched(t *testing.T) {
	t.Parallel()
	folder := os.Getenv("FOLIO_TEST_UBL")
	if folder == "" {
		t.Skip("set FOLIO_TEST_UBL to a folder of UBL documents")
	}
	paths, err := filepath.Glob(filepath.Join(folder, "*.[xX][mM][lL]"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	withEConnect(t).arriveOnceDespiteFaults(paths)
}

func TestThreeProcessesIssueEachDocumentOnceThoughOneIsKilled(t *testing.T) {
	t.Parallel()
	for _, kind := range []testdb.Kind{testdb.SQLite, testdb.Postgres, testdb.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			const files = 40
			w := withAster(t)
			w.db = testdb.URL(t, kind)
			w.writeInvoices(files)
			w.SetFaults(func(r providertest.Request) providertest.Fault {
				return providertest.Fault{LoseReply: r.Attempt == 1 && r.Key[len(r.Key)-1] == '7'}
			})

			// The first is alone until it holds a run, so that its death leaves one.
			gate := w.stall()
			args := []string{w.dir, "--lease", "2s", "--concurrency", "2", "--wait", "100s"}
			doomed := w.startSend(args...)
			require.NoError(t, gate.Wait(w.limited()))
			a, b := w.startSend(args...), w.startSend(args...)
			require.NoError(t, w.WaitRequests(w.limited(), files/2))
			doomed.kill()
			gate.Release()

			lines, others := a.wait().exits(0).lines(), b.wait().exits(0).lines()
			require.Len(t, lines, files)
			require.Len(t, others, files)
			var want []string
			var audit []auditLine
			for i, l := range lines {
				assert.Equal(t, l.Number, others[i].Number)
				assert.Len(t, w.ByNumber(strconv.Itoa(i+1)), 1)
				want = append(want, numbered(invoice(strconv.Itoa(i+1)), l.Number))
				audit = append(audit, auditLine{"aster", l.Number, fmt.Sprintf("pedido-%04d", i+1), "sent"})
			}
			assert.ElementsMatch(t, want, w.bodies())
			slices.SortFunc(audit, func(a, b auditLine) int { return a.Number - b.Number })
			assert.Equal(t, audit, w.run("audit", "--db", w.db).exits(0).auditLines())
		})
	}
}

func TestWhatAKilledSendLeftGoesOnlyWhereItWasMeantTo(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	otherURL, otherProvider := withAster(t).sharing(w), withEConnect(t).sharing(w)
	w.killInMidSend(w.write("pedido-1.json", invoice("Soda")))

	otherProvider.send(w.write("pedido-2.xml", "<Invoice><ID>{{number}}</ID></Invoice>")).exits(0).prints(line{"pedido-2", "sent", 1, false, ""})
	otherURL.send(w.write("pedido-3.json", invoice("Bazar"))).exits(0).prints(line{"pedido-3", "sent", 2, false, ""})
	assert.Len(t, otherProvider.Requests(), 1)
	assert.Len(t, otherURL.Requests(), 1)
	assert.Contains(t, w.run("audit", "--db", w.db).exits(0).auditLines(), auditLine{"aster", 1, "pedido-1", "unknown"})

	w.send(w.write("pedido-4.json", invoice("Luz"))).exits(0).prints(line{"pedido-4", "sent", 3, false, ""})
	assert.Equal(t, []auditLine{
		{"aster", 1, "pedido-1", "sent"}, {"aster", 2, "pedido-3", "sent"}, {"aster", 3, "pedido-4", "sent"}, {"econnect", 1, "pedido-2", "sent"},
	}, w.run("audit", "--db", w.db).exits(0).auditLines())
	assert.Len(t, w.Documents(), 2)
}

func TestAFileInDoubtIsNotSentToAnotherURL(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	moved := withAster(t).sharing(w)
	w.writeInvoices(1)
	w.killInMidSend(w.dir)

	moved.send(w.dir).exits(1).prints(line{"pedido-0001", "parked", 1, false, "destination_changed"})
	w.send(w.dir).exits(0).prints(line{"pedido-0001", "sent", 1, false, ""})
	moved.send(w.dir).exits(1).prints(line{"pedido-0001", "conflict", 0, false, "another URL, where it is sent: aster " + w.URL})
	assert.Empty(t, moved.Requests())
	assert.Len(t, w.Documents(), 1)
}

func TestAKeyBelongsToOneProviderAndParty(t *testing.T) {
	t.Parallel()
	w := withEConnect(t)
	other := withAster(t).sharing(w)
	path := w.write("pedido-1.xml", "<Invoice><ID>{{number}}</ID></Invoice>")
	w.send(path).exits(0)

	w.send(path, "--party", "0106:87654321").exits(1).prints(line{"pedido-1", "conflict", 0, false, "another party"})
	other.send(path, w.write("pedido-1.json", invoice("Soda"))).exits(1).
		prints(line{"pedido-1", "conflict", 0, false, "econnect"}, line{"pedido-1", "conflict", 0, false, "econnect"})
	assert.Len(t, w.Requests(), 1)
	assert.Empty(t, other.Requests())
}

func TestAnotherURLsRejectionIsNotReportedAsThisOnes(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	moved := withAster(t).sharing(w)
	path := w.write("pedido-1.json", invoice("wrong"))
	w.send(path).exits(1)
	moved.send(path).exits(1).prints(line{"pedido-1", "conflict", 0, false, "another URL, where it is rejected"})
	moved.send("--revise", w.write("pedido-1.json", invoice("right"))).exits(0).prints(line{"pedido-1", "sent", 1, false, ""})
}

// operator returns an engine on the world's database that executes nothing, as
// the console's does.
func (w *world) operator(sagas ...saga.Definition) *saga.Engine {
	store, err := sqlite.Open(w.Context(), w.db)
	require.NoError(w, err)
	w.Cleanup(func() { _ = store.Close() })
	engine, err := saga.New(saga.Config{Store: store}, sagas...)
	require.NoError(w, err)
	return engine
}

func TestACancelledRunWhoseDocumentArrivedIsNotRejected(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	path, key, action := w.write("pedido-1.json", invoice("Soda")), keys.Custom("pedido-1"), saga.Action{By: "test", Why: "the order is off"}
	w.killInMidSend(path)
	engine := w.operator()
	require.NoError(t, engine.Cancel(w.Context(), "invoice-aster", key, action))
	w.send(path).exits(1).prints(line{"pedido-1", "parked", 1, false, "may have happened"})

	report, err := engine.Inspect(w.Context(), "invoice-aster", key)
	require.NoError(t, err)
	happened := saga.Settlement{Step: report.Steps[len(report.Steps)-1].ID, Result: []byte(`{"id":"doc-1"}`)}
	require.NoError(t, engine.Settle(w.Context(), "invoice-aster", key, happened, action))
	w.send(path)
	_ = engine.Cancel(w.Context(), "invoice-aster", key, action) // ends it, if it is parked past its point of no return
	for range 2 {
		assert.Equal(t, "sent", w.send(path).exits(0).lines()[0].State)
	}
	assert.Len(t, w.Documents(), 1)
}

func TestABrokenFileWhoseRunHasOnlyStartedIsNotRejected(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	unnumbered := saga.Define("invoice-aster", keys.Custom, func(*saga.Run, string) (bool, error) { return true, nil })
	_, err := unnumbered.Start(w.Context(), w.operator(unnumbered), "pedido-1")
	require.NoError(t, err)
	w.send(w.write("pedido-1.json", "{"), "--wait", "0").exits(1).prints(line{"pedido-1", "conflict", 0, false, "is pending"})
}
