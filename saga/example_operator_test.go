package saga_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/memory"
)

// failingOnce is a saga whose one step may be attempted once, and fails that time.
func failingOnce(failure error) *saga.Saga[Order, string] {
	return saga.Define("checkout", orderKey, saga.Step[Order, string]{
		Name: "charge", Retry: saga.Retry{Attempts: 1},
		Do: func(_ context.Context, call *saga.Call, _ Order) (string, error) {
			if call.Attempt == 1 {
				return "", failure
			}
			return "ch_2", nil
		},
	}.Call)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleEngine_Settle() {
	ctx, checkout := context.Background(), failingOnce(errors.New("connection reset"))
	engine, stop := serve(checkout)
	defer stop()
	_, err := checkout.Run(ctx, engine, Order{ID: "1042"})
	fmt.Println(errors.Is(err, saga.ErrParked))

	report, err := engine.Inspect(ctx, "checkout", keys.Order("1042"))
	check(err)
	fmt.Println(report.Cause.Code, report.Steps[0].Name, report.Steps[0].State)
	err = engine.Settle(ctx, "checkout", keys.Order("1042"),
		saga.Settlement{Step: report.Steps[0].ID, Result: []byte(`"ch_1"`)},
		saga.Action{By: "on-call", Why: "the charge is in the bank's portal"})
	check(err)

	fmt.Println(checkout.Run(ctx, engine, Order{ID: "1042"}))
	// Output:
	// true
	// outcome_unknown charge unknown
	// ch_1 <nil>
}

func ExampleEngine_RetryAll() {
	ctx, checkout := context.Background(), failingOnce(saga.Park("credentials", errors.New("401")))
	engine, stop := serve(checkout)
	defer stop()
	_, err := checkout.Run(ctx, engine, Order{ID: "1042"}, saga.Label("shop", "north"))
	fmt.Println(err)

	stuck := saga.Filter{States: []saga.State{saga.Parked}, Label: "shop=north"}
	runs, err := engine.List(ctx, stuck)
	check(err)
	fmt.Println(runs[0].Key, runs[0].Cause.Code)
	fmt.Println(engine.RetryAll(ctx, stuck, saga.Action{By: "on-call", Why: "the API key is renewed"}))

	fmt.Println(checkout.Run(ctx, engine, Order{ID: "1042"}))
	// Output:
	// step charge: credentials: 401
	// pedido-1042 credentials
	// 1 <nil>
	// ch_2 <nil>
}

func ExampleEngine_Cancel() {
	ctx, checkout := context.Background(), failingOnce(nil)
	engine, stop := serve(checkout)
	defer stop()
	run, err := checkout.Start(ctx, engine, Order{ID: "1042"}, saga.At(time.Now().Add(time.Hour)))
	check(err)

	check(engine.Cancel(ctx, "checkout", keys.Order("1042"), saga.Action{By: "support", Why: "ordered by mistake"}))
	_, err = run.Wait(ctx)
	fmt.Println(errors.Is(err, saga.ErrCancelled), err)
	// Output: true cancelled by support: ordered by mistake
}

func ExampleEngine_Prune() {
	ctx, checkout := context.Background(), failingOnce(saga.Reject("declined", nil))
	engine, stop := serve(checkout)
	defer stop()
	_, err := checkout.Run(ctx, engine, Order{ID: "1042"})
	fmt.Println(err)

	fmt.Println(engine.Prune(ctx, 90*24*time.Hour, 1000)) // nothing is that old
	// Output:
	// step charge: declined: rejected
	// 0 <nil>
}

func ExampleConfig_notify() {
	ctx, checkout := context.Background(), failingOnce(saga.Park("credentials", errors.New("401")))
	heard := make(chan saga.Info, 1)
	engine, err := saga.New(saga.Config{
		Store:  memory.New(),
		Logger: slog.New(slog.DiscardHandler),
		Notify: func(_ context.Context, run saga.Info) { heard <- run },
	}, checkout)
	check(err)
	_, err = checkout.Start(ctx, engine, Order{ID: "1042"})
	check(err)

	run := <-heard
	fmt.Println(run.Key, run.State, run.Cause.Code)
	check(engine.Stop(ctx))
	// Output: pedido-1042 parked credentials
}
