package main

import (
	"bytes"
	"fmt"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/providertest"
)

// The rules, named for their violations.
const (
	duplicated   = "a second document for one key or sale"
	changedBytes = "attempts of one key that differ"
	unfinished   = "an acknowledged start neither finished nor parked with a cause"
	untruthful   = "an outcome that the provider's records contradict"
	brokenSeries = "a repeated number or an unexplained hole"
	overCredited = "an invoice credited beyond its total"
	blindUndo    = "an undo of an unknown outcome"
)

var rules = []string{duplicated, changedBytes, unfinished, untruthful, brokenSeries, overCredited, blindUndo}

const (
	kindInvoice   = string(steps.KindInvoice)
	kindNote      = string(steps.KindCreditNote)
	kindAnnulment = string(steps.KindAnnulment)
)

// effect is something that may happen once.
type effect struct {
	kind string
	key  keys.Key
}

type checker struct {
	*evidence
	held       map[effect]document
	credited   map[keys.Key]int64
	violations map[string][]string
}

func (ev *evidence) check() map[string][]string {
	c := &checker{ev, map[effect]document{}, map[keys.Key]int64{}, map[string][]string{}}
	c.checkDocuments()
	c.checkAttempts()
	c.checkRefunds()
	c.checkSeries()
	for ref, op := range ev.acknowledged {
		c.checkRun(op, ev.runs[ref])
	}
	return c.violations
}

func (c *checker) fail(rule, format string, args ...any) {
	c.violations[rule] = append(c.violations[rule], fmt.Sprintf(format, args...))
}

func (c *checker) issued(kind string, key keys.Key) bool {
	d, held := c.held[effect{kind, key}]
	return held && d.issued()
}

// checkDocuments goes through the documents in the order of their issue.
func (c *checker) checkDocuments() {
	standing := map[effect]document{} // by the key that all revisions share
	for _, d := range c.documents {
		sale := effect{d.Kind, d.Key.Base()}
		if first, again := c.held[effect{d.Kind, d.Key}]; again {
			c.fail(duplicated, "%s %s was issued under the wire key %s and again under %s", d.Kind, d.Key, first.wireKey, d.wireKey)
		} else if first, again := standing[sale]; again {
			c.fail(duplicated, "%s %s was issued although %s stands", d.Kind, d.Key, first.Key)
		}
		if c.held[effect{d.Kind, d.Key}] = d; d.issued() {
			standing[sale] = d
		}
		if d.Kind == kindNote || d.Kind == kindAnnulment {
			c.checkCredit(d)
		}
	}
}

func (c *checker) checkCredit(d document) {
	if !c.issued(kindInvoice, d.Refers) {
		c.fail(blindUndo, "%s %s came when the provider had not issued %s", d.Kind, d.Key, d.Refers)
		return
	}
	total := c.held[effect{kindInvoice, d.Refers}].Amount
	switch {
	case !d.issued():
		return
	case d.Kind == kindAnnulment:
		c.credited[d.Refers] += total
	default:
		c.credited[d.Refers] += d.Amount
	}
	if c.credited[d.Refers] > total {
		c.fail(overCredited, "%s brings the credits of %s to %d of %d", d.Key, d.Refers, c.credited[d.Refers], total)
	}
}

// checkAttempts covers the requests that were lost or refused too.
func (c *checker) checkAttempts() {
	firsts := map[effect]request{}
	for _, r := range c.requests {
		switch first, again := firsts[effect{r.Kind, r.Key}]; {
		case r.Key.IsZero():
			c.fail(changedBytes, "the request with the wire key %s has a body that was never rendered", r.wireKey)
		case !again:
			firsts[effect{r.Kind, r.Key}] = r
		case !bytes.Equal(r.body, first.body) || r.route != first.route:
			c.fail(changedBytes, "%s %s was sent with two bodies or routes", r.Kind, r.Key)
		case r.wireKey != first.wireKey && r.Kind != email:
			c.fail(changedBytes, "%s %s was sent under %s and under %s", r.Kind, r.Key, first.wireKey, r.wireKey)
		}
	}
}

// checkRefunds needs no journal: a checkout that undid its charge while an
// outcome was unknown sometimes turns out to have guessed wrong.
func (c *checker) checkRefunds() {
	for _, d := range c.documents {
		switch {
		case d.Kind != refund:
		case c.issued(kindInvoice, d.Key):
			c.fail(blindUndo, "%s was refunded, yet its invoice was issued", d.Key)
		case !c.issued(charge, d.Key):
			c.fail(blindUndo, "%s was refunded, yet never charged", d.Key)
		}
	}
}

func (c *checker) checkRun(op Operation, run saga.Info) {
	name := op.saga() + " of " + op.key().String()
	switch {
	case run.State == "":
		c.fail(unfinished, "%s has no run", name)
	case run.State == saga.Parked && run.Cause != nil:
		// Only a checkout is ever cancelled, and only that leaves a run parked for good.
		if remedy, known := remedies[run.Cause.Code]; !known || remedy != nil || op.Sure || op.Kind != checkout {
			c.fail(unfinished, "%s is parked for a cause that no fault explains, or no operator could clear: %v", name, run.Cause)
		}
	case !run.State.Finished():
		c.fail(unfinished, "%s is still %s: %v", name, run.State, run.Cause)
	case op.Sure && run.State != saga.Completed:
		c.fail(untruthful, "%s was sound, yet is %s: %v", name, run.State, run.Cause)
	default:
		if lie := c.contradiction(op, run.State == saga.Completed); lie != "" {
			c.fail(untruthful, "%s is %s, yet %s", name, run.State, lie)
		}
	}
}

// contradiction compares a finished run with the provider's records.
func (c *checker) contradiction(op Operation, completed bool) string {
	key, kind := op.key(), kindInvoice
	switch op.Kind {
	case annul:
		of := op.annulment().Of.Key
		if completed && c.issued(kindInvoice, of) && c.credited[of] < invoiceTotal {
			return "the invoice stands"
		}
		return ""
	case credit:
		kind = kindNote
	case checkout:
		_, arrived := c.held[effect{kindInvoice, key}]
		paid := c.issued(charge, key) && !c.issued(refund, key)
		switch {
		case completed && (!paid || !c.issued(email, key)):
			return "it lacks its charge or its e-mail"
		case !completed && paid && !arrived:
			return "its charge was not refunded"
		case !completed && paid:
			return "" // it ended past its point of no return
		}
	}
	switch d := c.held[effect{kind, key}]; {
	case completed && d.status != providertest.Accepted && d.status != providertest.Annulled:
		return "the provider has accepted no such document"
	case !completed && c.issued(kind, key):
		return "the provider issued it"
	}
	return ""
}
