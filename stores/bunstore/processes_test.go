package bunstore_test

import (
	"bufio"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

const (
	roleVariable = "BUNSTORE_TEST_ROLE"
	sharedOrders = 40
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := act(context.Background(), role, os.Args[1]); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

// hang tells the test that this process is where it is to be killed.
func hang() {
	fmt.Println("hanging")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

// act is the whole life of a child process. It opens the database in the plain
// way, once the test says so.
func act(ctx context.Context, role, location string) error {
	name, dsn, dialect := plainDSN(location)
	pool, err := sql.Open(name, dsn)
	if err != nil {
		return err
	}
	if role == "hang while migrating" {
		pool = sql.OpenDB(hangingConnector{pool.Driver(), dsn})
	}
	pool.SetMaxOpenConns(4)
	fmt.Println("ready")
	if _, err := fmt.Scanln(); err != nil {
		return err
	}
	store, err := bunstore.New(ctx, bun.NewDB(pool, dialect))
	if err != nil {
		return err
	}
	issue := invoicing(store, map[string]func(){"hang after numbering": hang}[role])
	engine, err := saga.New(config(store), issue)
	if err != nil {
		return err
	}
	switch role {
	case "take a number":
		_, err = store.Commit(ctx, []driver.Write{{Numbers: []saga.Number{{Sequence: "s", Key: fmt.Sprint(os.Getpid())}}}})
	case "hang after committing":
		err = store.DB().RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			_, err := issue.Start(ctx, engine, "1", saga.In(store.Tx(tx)))
			return err
		})
		if err == nil {
			hang()
		}
	case "hang after numbering":
		_, err = issue.Run(ctx, engine, "1")
	case "invoice":
		go engine.Work(ctx)
		err = forOrders(sharedOrders, func(id string) error {
			_, err := issue.Run(ctx, engine, id)
			return err
		})
	}
	return err
}

// hangingConnector's connections hang in the middle of a migration.
type hangingConnector struct {
	driver sqldriver.Driver
	dsn    string
}

func (c hangingConnector) Driver() sqldriver.Driver { return c.driver }

func (c hangingConnector) Connect(context.Context) (sqldriver.Conn, error) {
	conn, err := c.driver.Open(c.dsn)
	if err != nil {
		return nil, err
	}
	return hangingConn{conn.(fullConn)}, nil
}

type fullConn interface {
	sqldriver.Conn
	sqldriver.ConnBeginTx
	sqldriver.QueryerContext
	sqldriver.ExecerContext
}

type hangingConn struct{ fullConn }

func (c hangingConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if strings.HasPrefix(query, "CREATE TABLE folio_records") || strings.HasPrefix(query, "ALTER TABLE folio_records") {
		hang()
	}
	return c.fullConn.ExecContext(ctx, query, args)
}

type child struct {
	*exec.Cmd
	in     io.Writer
	out    *bufio.Scanner
	stderr strings.Builder
}

// spawn starts n processes, and lets them go at the same moment.
func spawn(t *testing.T, n int, role, location string) (children []*child) {
	for range n {
		c := &child{Cmd: exec.CommandContext(patient(t), os.Args[0], location)}
		c.Env, c.Stderr = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0"), &c.stderr
		in, err := c.StdinPipe()
		require.NoError(t, err)
		out, err := c.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, c.Start())
		t.Cleanup(c.kill)
		c.in, c.out = in, bufio.NewScanner(out)
		children = append(children, c)
	}
	for _, c := range children {
		c.await(t, "ready")
	}
	for _, c := range children {
		fmt.Fprintln(c.in)
	}
	return children
}

func (c *child) await(t *testing.T, line string) {
	if !c.out.Scan() {
		t.Fatalf("the process ended with %v: %s", c.Wait(), &c.stderr)
	}
	require.Equal(t, line, c.out.Text())
}

func (c *child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

func succeed(t *testing.T, children []*child) {
	for _, c := range children {
		require.NoError(t, c.Wait(), &c.stderr)
	}
}

func requireNumbers(t *testing.T, location string, n int) {
	numbers, last, err := open(t, location).Numbers(t.Context(), saga.NumberQuery{Sequence: "s", Limit: 100})
	require.NoError(t, err)
	require.Len(t, numbers, n)
	require.EqualValues(t, n, last)
}

func TestEightProcessesBootOnAnEmptyDatabaseAndShareANewSeries(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		succeed(t, spawn(t, 8, "take a number", location))
		requireNumbers(t, location, 8)
	})
}

func TestAProcessKilledWhileMigratingHoldsNobodyUp(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		victim := spawn(t, 1, "hang while migrating", location)[0]
		victim.await(t, "hanging")
		others := spawn(t, 7, "take a number", location)
		victim.kill()
		succeed(t, others)
		requireNumbers(t, location, 7)
	})
}

func TestProcessesWithTheSameOrdersIssueEachOnce(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		db := open(t, location).DB()
		run(t, db, createInvoices)
		succeed(t, spawn(t, 2, "invoice", location))
		requireInvoices(t, db, sharedOrders)
	})
}

func TestAnotherProcessFinishesWhatAKilledOneBegan(t *testing.T) {
	for _, role := range []string{"hang after numbering", "hang after committing"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
				store := open(t, location)
				run(t, store.DB(), createInvoices)
				victim := spawn(t, 1, role, location)[0]
				victim.await(t, "hanging")
				victim.kill()

				runs, err := work(t, store).List(t.Context(), saga.Filter{})
				require.NoError(t, err)
				require.Len(t, runs, 1)
				require.True(t, runs[0].Unregistered, "no process has its saga")

				work(t, store, invoicing(store, nil))
				eventually(t, "the run completes", func() bool { return find(t, store, keys.Order("1").String()).State == saga.Completed })
				requireInvoices(t, store.DB(), 1)
			})
		})
	}
}
