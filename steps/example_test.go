package steps_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/shopspring/decimal"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
	"github.com/folio/folio/stores/sqlite"
)

type Order struct {
	ID       string
	Revision int
	Customer string
	Total    decimal.Decimal
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A first invoice. The simulator loses the reply, and the order is run twice:
// there is still one invoice.
func Example() {
	ctx, simulator := context.Background(), must(providertest.NewAster(providertest.AsterConfig{}))
	defer simulator.Close()
	simulator.Inject(providertest.Fault{LoseReply: true})
	dir := must(os.MkdirTemp("", "folio"))
	defer os.RemoveAll(dir)
	baseURL, apiKey, path := simulator.URL, "aster_test_key", filepath.Join(dir, "folio.db")

	issue := steps.Issue(func(o Order) keys.Key { return keys.Order(o.ID) }, steps.Template[Order]{
		Provider: must(aster.New(aster.Config{BaseURL: baseURL, APIKey: apiKey})),
		Series:   steps.Series{Name: "invoices"},
		Render: func(_ *saga.Run, o Order, doc *steps.Document) (err error) {
			doc.Body, err = json.Marshal(map[string]any{"consecutive_number": doc.Number.Text, "customer": o.Customer})
			return err
		},
	}).Saga("issue-invoice")

	store := must(sqlite.Open(ctx, path))
	engine := must(saga.New(saga.Config{Store: store}, issue))
	go engine.Work(ctx) // retries, timers, and runs that a dead process left

	receipt := must(issue.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central"}))
	fmt.Println(receipt.Key, receipt.Number, receipt.Status) // pedido-1042 1 sent

	again := must(issue.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central"}))
	fmt.Println(again.Number, len(simulator.Requests()), "requests,", len(simulator.Documents()), "invoice")
	if err := errors.Join(engine.Stop(ctx), store.Close()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// pedido-1042 1 sent
	// 1 2 requests, 1 invoice
}

// printer is a provider that prints what it is sent, and whose authority
// rejects a body of "?".
var printer = steps.Provider{
	Name: "printer",
	Destination: func(r steps.Request) steps.Destination {
		return steps.Destination{Endpoint: "standard output", Key: r.Key.Header(r.Tenant)}
	},
	Send: func(_ context.Context, r steps.Request) (steps.Receipt, error) {
		fmt.Printf("%s %s [%s]: %s\n", r.Kind, r.Key, r.Number, r.Body)
		if string(r.Body) == "?" {
			return steps.Receipt{Verdict: steps.Verdict{Status: steps.Rejected, Reason: "no such customer"}}, nil
		}
		return steps.Receipt{ID: "id-" + r.Key.String()}, nil
	},
}

func orderKey(o Order) keys.Key { return keys.Order(o.ID).Revision(max(o.Revision, 1)) }

var invoices = steps.Template[Order]{
	Provider: printer,
	Series:   steps.Series{Name: "invoices"},
	Render: func(_ *saga.Run, o Order, doc *steps.Document) error {
		doc.Body, doc.Total = []byte(o.Customer), o.Total
		return nil
	},
}

// working returns an engine on a store in memory, and the function that stops it.
func working(sagas ...saga.Definition) (context.Context, *saga.Engine, func()) {
	ctx, stop := context.WithCancel(context.Background())
	engine := must(saga.New(saga.Config{Store: memory.New()}, sagas...))
	go engine.Work(ctx)
	return ctx, engine, stop
}

// A rejected invoice is corrected under a revision of its key.
func ExampleIssue() {
	issue := steps.Issue(orderKey, invoices).Saga("issue-invoice")
	ctx, engine, stop := working(issue)
	defer stop()

	order := Order{ID: "1042", Customer: "?"}
	_, err := issue.Run(ctx, engine, order)
	if errors.Is(err, saga.ErrRejected) {
		latest := must(steps.NewLedger(engine).Latest(ctx, keys.Order(order.ID)))
		order.Customer, order.Revision = "Café Central", latest.Key.Version()+1
		_, err = issue.Run(ctx, engine, order)
	}
	fmt.Println(err)
	// Output:
	// invoice pedido-1042 [1]: ?
	// invoice pedido-1042~v2 [2]: Café Central
	// <nil>
}

// The parts of Issue, in a saga of the application's own.
func ExampleAssignNumber() {
	series := steps.Series{
		Name:   "001-00001-01", // branch, terminal and type
		Format: func(n steps.Number) string { return fmt.Sprintf("0010000101%010d", n.Counter) },
		Last:   costarica.MaxCounter,
	}
	assign, submit, await := steps.AssignNumber(series), steps.Submit(printer), steps.AwaitVerdict(printer)
	issue := saga.Define("issue-invoice", orderKey, func(r *saga.Run, o Order) (steps.Receipt, error) {
		number, err := assign.Call(r, r.Key())
		if err != nil {
			return steps.Receipt{}, err
		}
		receipt, err := submit.Call(r, steps.Document{Number: number, Body: []byte(o.Customer)})
		if err != nil {
			return steps.Receipt{}, err
		}
		return await.Call(r, receipt)
	})
	ctx, engine, stop := working(issue)
	defer stop()

	if err := steps.NewLedger(engine).Seed(ctx, series, 0, 5000); err != nil {
		log.Fatal(err)
	}
	fmt.Println(must(issue.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central"})).Status)
	// Output:
	// invoice pedido-1042 [00100001010000005001]: Café Central
	// sent
}

// A document that is ready, and needs no number.
func ExampleSubmit() {
	send := steps.Submit(printer).Saga("send")
	ctx, engine, stop := working(send)
	defer stop()

	for range 2 {
		fmt.Println(must(send.Run(ctx, engine, steps.Document{Key: keys.Sale("3", "88120"), Body: []byte("a coffee")})).ID)
	}
	// Output:
	// invoice caja3-venta-88120 []: a coffee
	// id-caja3-venta-88120
	// id-caja3-venta-88120
}

type Return struct {
	Order  string
	N      int
	Amount decimal.Decimal
}

func ExampleCreditNote() {
	issue := steps.Issue(orderKey, invoices).Saga("issue-invoice")
	credit := steps.CreditNote(func(r Return) steps.Credit {
		return steps.Credit{Key: keys.Return(r.Order, r.N), Invoice: steps.Reference{Key: keys.Order(r.Order)}, Amount: r.Amount}
	}, steps.Template[Return]{
		Provider: printer,
		Series:   steps.Series{Name: "credit-notes"},
		Render: func(_ *saga.Run, _ Return, doc *steps.Document) error {
			doc.Body = fmt.Appendf(nil, "%s off invoice %s", doc.Total, doc.Refers.Number)
			return nil
		},
	}).Saga("credit-note")
	ctx, engine, stop := working(issue, credit)
	defer stop()

	must(issue.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central", Total: decimal.NewFromInt(100)}))
	must(credit.Run(ctx, engine, Return{"1042", 1, decimal.RequireFromString("60.10")}))
	_, err := credit.Run(ctx, engine, Return{"1042", 2, decimal.NewFromInt(60)})
	fmt.Println(errors.Is(err, steps.ErrOverCredit), err)
	// Output:
	// invoice pedido-1042 [1]: Café Central
	// credit-note devolucion-1042-1 [1]: 60.1 off invoice 1
	// true step reserve-credit: over_credit: 39.9 is left of pedido-1042, which is less than 60
}

var annul = steps.Annul(steps.Template[steps.Annulment]{
	Provider: printer,
	Series:   steps.Series{Name: "credit-notes"},
	Render: func(_ *saga.Run, a steps.Annulment, doc *steps.Document) error {
		doc.Body = fmt.Appendf(nil, "%s off invoice %s: %s", doc.Total, doc.Refers.Number, a.Reason)
		return nil
	},
})

// This provider has no annul call, so the invoice is credited, once.
func ExampleAnnul() {
	issue, annulment := steps.Issue(orderKey, invoices).Saga("issue-invoice"), annul.Saga("annul")
	ctx, engine, stop := working(issue, annulment)
	defer stop()

	must(issue.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central", Total: decimal.NewFromInt(100)}))
	for _, of := range []steps.Reference{{Key: keys.Order("1042")}, {Series: "invoices", Number: "1"}} {
		fmt.Println(must(annulment.Run(ctx, engine, steps.Annulment{Of: of, Reason: "entered twice"})).Status)
	}
	// Output:
	// invoice pedido-1042 [1]: Café Central
	// credit-note anular-invoices:1 [1]: 100 off invoice 1: entered twice
	// annulled
	// annulled
}

// A saga opts in to annul its invoice when a later step is rejected.
func ExampleSubmitWithUndo() {
	submit := steps.SubmitWithUndo(printer, func(r *saga.Run, sent steps.Receipt) error {
		_, err := annul.Call(r, steps.Annulment{Of: steps.Reference{Key: sent.Key}, Reason: r.Cause().Error()})
		return err
	})
	checkout := saga.Define("checkout", orderKey, func(r *saga.Run, o Order) (steps.Receipt, error) {
		receipt, err := submit.Call(r, steps.Document{Number: steps.Number{Text: "A-7"}, Body: []byte(o.Customer), Total: o.Total})
		if err != nil {
			return receipt, err
		}
		return receipt, saga.Reject("no_stock", errors.New("sold out"))
	})
	ctx, engine, stop := working(checkout)
	defer stop()

	_, err := checkout.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central", Total: decimal.NewFromInt(100)})
	fmt.Println(err)
	// Output:
	// invoice pedido-1042 [A-7]: Café Central
	// credit-note anular-pedido-1042 [1]: 100 off invoice A-7: no_stock: sold out
	// no_stock: sold out
}

func ExampleReceiverMessage() {
	accept := steps.ReceiverMessage(func(clave string) steps.Answer {
		return steps.Answer{To: steps.Reference{Clave: clave}}
	}, steps.Template[string]{
		Provider: printer,
		Series:   steps.Series{Name: "001-00001-05"},
		Render: func(_ *saga.Run, _ string, doc *steps.Document) error {
			doc.Body = []byte("accepted")
			return nil
		},
	}).Saga("accept-purchase")
	ctx, engine, stop := working(accept)
	defer stop()

	must(accept.Run(ctx, engine, "50601011600310112345600100001010000000001199999999"))
	// Output:
	// receiver-message 50601011600310112345600100001010000000001199999999 [1]: accepted
}

// A webhook's handler passes on what it hears, even before the upload's reply.
func ExampleReport() {
	template := invoices
	template.Provider.Webhook = true
	issue := steps.Issue(orderKey, template).Saga("issue-invoice")
	ctx, engine, stop := working(issue)
	defer stop()

	if err := steps.Report(ctx, engine, "printer", "id-pedido-1042", steps.Verdict{Status: steps.Accepted}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(must(issue.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central"})).Status)
	// Output:
	// invoice pedido-1042 [1]: Café Central
	// accepted
}

func ExampleLedger_Audit() {
	template := invoices
	template.Series.FileWithin = 48 * time.Hour
	issue := steps.Issue(orderKey, template).Saga("issue-invoice")
	ctx, engine, stop := working(issue)
	defer stop()
	must(issue.Run(ctx, engine, Order{ID: "1042", Customer: "Café Central"}))
	_, _ = issue.Run(ctx, engine, Order{ID: "1043"})

	ledger := steps.NewLedger(engine)
	for _, book := range must(ledger.Books(ctx)) {
		for line, err := range ledger.Audit(ctx, book, 0) {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Printf("%s %d %s %s %q\n", line.Series, line.Counter, line.Key, line.Status, line.Reason)
		}
	}
	for entry, err := range ledger.Unfiled(ctx, time.Time{}, time.Now().Add(72*time.Hour)) {
		fmt.Println("unfiled:", must(entry, err).Key)
	}
	// Output:
	// invoice pedido-1042 [1]: Café Central
	// invoices 1 pedido-1042 sent ""
	// invoices 2 pedido-1043 rejected "its body is empty"
	// unfiled: pedido-1043
}
