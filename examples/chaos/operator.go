package main

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/providertest"
)

// operator deals with parked runs as a careful person would, so that the runs
// which wait for them can end too. It leaves any cause that it does not know.
type operator struct {
	engine  *saga.Engine
	sims    *simulators
	counts  *tally
	retried map[saga.RunID]bool
}

var byOperator = saga.Action{By: "operator", Why: "chaos"}

// remedies are what an operator does about each cause that the faults explain.
var remedies = map[string]func(*operator, context.Context, saga.Info) error{
	"key_expired":       (*operator).settle,
	"outcome_unknown":   (*operator).settle,
	"stuck":             (*operator).retry,
	"crash_loop":        (*operator).retry,
	"retries_exhausted": (*operator).retry,
	"verdict_overdue":   (*operator).askAgain,
	"past_no_return":    nil, // a checkout was cancelled too late, and stays parked
}

// round returns how many runs need more of the operator.
func (o *operator) round(ctx context.Context) (open int, err error) {
	for run, err := range list(ctx, o.engine, saga.Filter{States: []saga.State{saga.Parked}}) {
		if err != nil {
			return open, err
		}
		if run.Cause != nil && remedies[run.Cause.Code] != nil {
			open++
			_ = remedies[run.Cause.Code](o, ctx, run) // if it failed, the run is still parked in the next round
		}
	}
	return open, nil
}

func (o *operator) retry(ctx context.Context, run saga.Info) error {
	err := o.engine.Retry(ctx, run.Saga, run.Key, byOperator)
	if err == nil {
		o.counts.add("operator: retried " + run.Cause.Code)
	}
	return err
}

// settle waits until the key is forgotten and no request can still land. It
// first tries a retry, which must not send again, and then tells the run the truth.
func (o *operator) settle(ctx context.Context, run saga.Info) error {
	if time.Since(run.Unknown) < keyLifetime+keyLifetime/12 {
		return nil
	}
	if !o.retried[run.ID] {
		o.retried[run.ID] = true
		return o.retry(ctx, run)
	}
	report, err := o.engine.Inspect(ctx, run.Saga, run.Key)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(report.Steps, func(s saga.StepReport) bool { return s.Settleable })
	if i < 0 {
		return saga.ErrState
	}
	step := report.Steps[i]
	settlement := saga.Settlement{Step: step.ID, Attempts: step.Attempts}
	landing := slices.ContainsFunc(report.Events, func(ev saga.Event) bool {
		return ev.Type == "attempt" && ev.Step == step.ID && time.Since(ev.Due) < longestFreeze+lease
	})
	if settlement.Result = o.result(run, step); settlement.Result == nil && landing {
		return nil
	}
	if err = o.engine.Settle(ctx, run.Saga, run.Key, settlement, byOperator); err == nil {
		o.counts.add("operator: settled " + run.Cause.Code)
	}
	return err
}

// result reads a step's result off the provider's records, or returns nil.
func (o *operator) result(run saga.Info, step saga.StepReport) (result json.RawMessage) {
	if step.Name == charge || step.Name == email {
		route := shopRoute(step.Name, run.Key)
		if step.Undo {
			route = shopRoute(refund, run.Key)
		}
		for _, d := range o.sims.shop.Documents() {
			if d.Route == route {
				result, _ = json.Marshal(d.ID)
			}
		}
		return result
	}
	var to steps.Destination
	_ = json.Unmarshal([]byte(step.Destination), &to) // no document has an empty key
	for _, server := range o.sims.servers() {
		for _, d := range server.ByKey(to.Key) {
			if d.Kind != providertest.Other {
				result, _ = json.Marshal(steps.Receipt{ID: d.ID})
			}
		}
	}
	return result
}

// askAgain has eConnect repeat a webhook that was lost while the store was away.
func (o *operator) askAgain(ctx context.Context, run saga.Info) error {
	if strings.HasPrefix(run.Saga, peppol) {
		report, err := o.engine.Inspect(ctx, run.Saga, run.Key)
		if err != nil {
			return err
		}
		for _, step := range report.Steps {
			var to steps.Destination
			_ = json.Unmarshal([]byte(step.Destination), &to)
			for _, d := range o.sims.econnect.ByKey(to.Key) {
				event := providertest.Event{Topic: providertest.InvoiceSent, DocumentID: d.ID, Message: d.Reason}
				if d.Status == providertest.Rejected {
					event.Topic = providertest.InvoiceSentError
				}
				if _, err := o.sims.econnect.Notify(ctx, event); err != nil {
					return err
				}
			}
		}
	}
	return o.retry(ctx, run)
}

// list streams every page. An error ends it.
func list(ctx context.Context, e *saga.Engine, filter saga.Filter) iter.Seq2[saga.Info, error] {
	return func(yield func(saga.Info, error) bool) {
		for filter.Limit = 1000; ; {
			page, err := e.List(ctx, filter)
			if err != nil {
				yield(saga.Info{}, err)
				return
			}
			for _, run := range page {
				if filter.After = run.ID; !yield(run, nil) {
					return
				}
			}
			if len(page) < filter.Limit {
				return
			}
		}
	}
}
