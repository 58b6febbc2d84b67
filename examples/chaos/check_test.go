package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/providertest"
)

var (
	sale    = Operation{Kind: invoice, Lane: asterNumbered, Sale: "1", N: 1}
	saleRef = saga.Ref{Saga: sale.saga(), Key: sale.key().String()}
)

// soundEvidence has an invoice, a void number after it, and a credit note.
func soundEvidence() *evidence {
	invoice := label{Key: sale.key(), Kind: kindInvoice, Amount: 100, Series: "A", Counter: 1}
	sent := request{label: invoice, wireKey: "k", body: []byte("body")}
	ev := &evidence{
		requests:     []request{sent, sent},
		acknowledged: map[saga.Ref]Operation{saleRef: sale},
		runs:         map[saga.Ref]saga.Info{saleRef: {State: saga.Completed}},
		audit: map[string][]steps.Line{"A": {
			{Entry: steps.Entry{Key: sale.key(), Counter: 1, Status: steps.Sent}, Through: 1},
			{Entry: steps.Entry{Key: keys.Order("2"), Counter: 2, Status: steps.Void, Reason: "cancelled"}, Through: 2},
		}},
	}
	ev.issue(invoice, note(1, 60))
	return ev
}

func note(n int, amount int64) label {
	return label{Key: keys.Return("1", n), Kind: kindNote, Refers: sale.key(), Amount: amount}
}

func (ev *evidence) issue(labels ...label) {
	for _, l := range labels {
		ev.documents = append(ev.documents, document{label: l, status: providertest.Accepted})
	}
}

func TestTheCheckerNamesEachViolation(t *testing.T) {
	assert.Empty(t, soundEvidence().check())

	other := label{Key: keys.Order("3"), Kind: kindInvoice, Series: "A", Counter: 1}
	leave := func(run saga.Info) func(*evidence) { return func(ev *evidence) { ev.runs[saleRef] = run } }
	for _, c := range []struct {
		name, rule string
		spoil      func(*evidence)
	}{
		{"one key twice", duplicated, func(ev *evidence) { ev.issue(label{Key: sale.key(), Kind: kindInvoice}) }},
		{"a revision of an invoice that stands", duplicated, func(ev *evidence) { ev.issue(label{Key: sale.key().Revision(2), Kind: kindInvoice}) }},
		{"other bytes", changedBytes, func(ev *evidence) { ev.requests[1].body = []byte("other") }},
		{"another wire key", changedBytes, func(ev *evidence) { ev.requests[1].wireKey = "other" }},
		{"a lost start", unfinished, leave(saga.Info{})},
		{"a run that still waits", unfinished, leave(saga.Info{State: saga.Waiting})},
		{"parked with no cause", unfinished, leave(saga.Info{State: saga.Parked})},
		{"parked for a cause that no fault explains", unfinished, leave(saga.Info{State: saga.Parked, Cause: &saga.Error{Code: "drift"}})},
		{"an invoice parked past its point of no return", unfinished, leave(saga.Info{State: saga.Parked, Cause: &saga.Error{Code: "past_no_return"}})},
		{"rejected but issued", untruthful, leave(saga.Info{State: saga.Rejected})},
		{"completed but never issued", untruthful, func(ev *evidence) { ev.documents = nil }},
		{"a number on two documents", brokenSeries, func(ev *evidence) { ev.issue(other) }},
		{"a repeat that the provider refused", brokenSeries, func(ev *evidence) { ev.requests = append(ev.requests, request{label: other}) }},
		{"a lost request whose number the audit lacks", brokenSeries, func(ev *evidence) {
			ev.requests = append(ev.requests, request{label: label{Key: other.Key, Kind: kindInvoice, Series: "A", Counter: 3}})
		}},
		{"a hole with no reason", brokenSeries, func(ev *evidence) { ev.audit["A"][1].Reason = "" }},
		{"a hole that the audit calls sent", brokenSeries, func(ev *evidence) { ev.audit["A"][1].Status = steps.Sent }},
		{"a number that the audit skips", brokenSeries, func(ev *evidence) { ev.audit["A"][1].Counter = 3 }},
		{"a series that the audit lacks", brokenSeries, func(ev *evidence) { clear(ev.audit) }},
		{"notes beyond the total", overCredited, func(ev *evidence) { ev.issue(note(2, 41)) }},
		{"an annulment after a note", overCredited, func(ev *evidence) { ev.issue(label{Key: keys.Annul("1"), Kind: kindAnnulment, Refers: sale.key()}) }},
		{"a note before its invoice", blindUndo, func(ev *evidence) { slices.Reverse(ev.documents) }},
		{"a void number that issued", blindUndo, func(ev *evidence) { ev.audit["A"][0].Status = steps.Void }},
		{"a refund of an invoiced sale", blindUndo, func(ev *evidence) {
			ev.issue(label{Key: sale.key(), Kind: charge}, label{Key: sale.key(), Kind: refund})
		}},
		{"a refund with no charge", blindUndo, func(ev *evidence) { ev.issue(label{Key: other.Key, Kind: refund}) }},
	} {
		ev := soundEvidence()
		c.spoil(ev)
		assert.Contains(t, ev.check(), c.rule, c.name)
	}
}
