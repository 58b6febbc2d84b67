package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/econnect"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/bunstore"
)

// pause is how long a saved run waits: past the moment of saving, and over by
// the time that any test reads it.
const pause = 30 * time.Second

// booking holds values that have more than one spelling.
type booking struct {
	ID     string
	At     time.Time
	Extras []string
	Notes  map[string]string
	Guests []guest
}

type guest struct {
	Born time.Time
	Bags []int
}

func bookingOf(id string) booking {
	at := time.Date(2026, 3, 14, 9, 30, 0, 0, time.FixedZone("CST", -6*60*60))
	return booking{ID: id, At: at, Extras: []string{}, Notes: map[string]string{}, Guests: []guest{{Born: at.AddDate(-30, 0, 0), Bags: []int{}}, {}}}
}

func bookingKey(b booking) keys.Key { return keys.Order(b.ID) }

// revised is an order with the version of its invoice.
type revised struct {
	ID      string
	Version int
}

func (r revised) key() keys.Key {
	if r.Version == 1 {
		return keys.Order(r.ID)
	}
	return keys.Order(r.ID).Revision(r.Version)
}

var (
	confirmation = saga.Signal[booking]{Name: "confirmation"}
	errLost      = errors.New("the reply was lost")
)

// office is one release of the application whose databases are in
// testdata/midway. Most of its runs were saved in the middle of something.
type office struct {
	*saga.Engine
	sim *providertest.EConnect

	pay, voucher, quote, stock, batch, nap *saga.Saga[string, string]
	book, rebook, confirm                  *saga.Saga[booking, string]
	issue, judged                          *saga.Saga[revised, steps.Receipt]

	// outcome decides how a call ends, given as "step input".
	outcome func(call string) error

	mu   sync.Mutex
	sent map[string][]string // the key of each call
}

func (o *office) call(step, in string, call *saga.Call) error {
	o.mu.Lock()
	o.sent[step+" "+in] = append(o.sent[step+" "+in], call.Key.String())
	o.mu.Unlock()
	return o.outcome(step + " " + in)
}

func (o *office) keysOf(call string) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.sent[call])
}

func (o *office) step(name string) saga.Step[string, string] {
	return saga.Step[string, string]{
		Name: name, Retry: saga.Retry{Initial: pause},
		Do: func(_ context.Context, call *saga.Call, in string) (string, error) {
			return name + " " + in, o.call(name, in, call)
		},
		Undo: func(_ context.Context, call *saga.Call, in, _ string) error { return o.call("undo "+name, in, call) },
	}
}

func openOffice(t *testing.T, store *bunstore.Store, release string, outcome func(call string) error) *office {
	o := &office{sim: must(providertest.NewEConnect(providertest.EConnectConfig{})), outcome: outcome, sent: map[string][]string{}}
	t.Cleanup(o.sim.Close)
	o.defineCustom(store)
	o.defineBookings()
	o.issue, o.judged = o.invoicing("issue", release, false), o.invoicing("judged", release, true)
	o.Engine = must(saga.New(saga.Config{Store: store, Logger: slog.New(slog.DiscardHandler)},
		o.pay, o.voucher, o.quote, o.stock, o.batch, o.nap, o.book, o.rebook, o.confirm, o.issue, o.judged))
	t.Cleanup(func() { require.NoError(t, o.Stop(context.Background())) })
	return o
}

func (o *office) defineCustom(store *bunstore.Store) {
	o.pay = saga.Define("pay", keys.Order, func(r *saga.Run, id string) (string, error) {
		if _, err := o.step("charge").Call(r, id); err != nil {
			return "", err
		}
		return o.step("fee").Call(r, id)
	})

	redeem := o.step("redeem")
	redeem.Key = func(id string) keys.Key { return keys.Custom("voucher-" + id) }
	o.voucher = saga.Define("voucher", keys.Order, redeem.Call)

	price := o.step("price")
	price.Timeout, price.KeyLifetime = pause/2, 2*pause
	o.quote = saga.Define("quote", keys.Order, price.Call)

	take := bunstore.Step(store, "take", func(_ context.Context, _ bun.Tx, call *saga.Call, id string) (string, error) {
		return "take " + id, o.call("take", id, call)
	})
	commit := take.Do
	take.Retry.Initial = pause
	take.Do = func(ctx context.Context, call *saga.Call, id string) (string, error) {
		out, err := commit(ctx, call, id)
		if err == nil {
			err = o.outcome("committed " + id)
		}
		return out, err
	}
	o.stock = saga.Define("stock", keys.Order, take.Call)

	o.batch = saga.Define("batch", keys.Order, func(r *saga.Run, _ string) (string, error) {
		all, err := saga.Each(r, "items", []string{"a", "b", "c", "d"}, 1, func(item string) string { return item }, o.step("post").Call)
		return fmt.Sprint(all), err
	})
	o.nap = saga.Define("nap", keys.Order, func(r *saga.Run, _ string) (string, error) { return "awake", r.Sleep("nap", pause) })
}

func (o *office) defineBookings() {
	seat := saga.Step[booking, string]{
		Name: "seat", Key: bookingKey,
		Do: func(_ context.Context, call *saga.Call, b booking) (string, error) {
			return "seat at " + b.At.Format(time.RFC3339), o.call("seat", b.ID, call)
		},
	}
	o.book, o.rebook = saga.Define("book", bookingKey, seat.Call), saga.Define("rebook", bookingKey, seat.Call)
	o.confirm = saga.Define("confirm", bookingKey, func(r *saga.Run, b booking) (string, error) {
		if _, err := seat.Call(r, b); err != nil {
			return "", err
		}
		if _, err := o.step("hold").Call(r, b.ID); err != nil {
			return "", err
		}
		confirmed, err := confirmation.Receive(r, 0)
		return "confirmed for " + confirmed.At.Format(time.RFC3339), err
	})
}

func (o *office) invoicing(name, release string, verdicts bool) *saga.Saga[revised, steps.Receipt] {
	provider := must(econnect.New(econnect.Config{
		BaseURL: "https://psb.example", TokenURL: "https://psb.example/connect/token", Party: "0106:12345678",
		ClientID: "shop", ClientSecret: "secret", Webhook: verdicts, Transport: toSimulator{must(url.Parse(o.sim.URL)).Host},
	}))
	provider.Retry.Initial, provider.VerdictWithin = pause, 200*365*24*time.Hour
	return steps.Issue(revised.key, steps.Template[revised]{
		Provider: provider, Series: steps.Series{Name: "invoices"},
		Render: func(_ *saga.Run, _ revised, doc *steps.Document) error {
			doc.Body = fmt.Appendf(nil, "<Invoice><ID>%s</ID><Note>%s %s</Note></Invoice>", doc.Number, doc.Key, release)
			return nil
		},
	}).Saga(name)
}
