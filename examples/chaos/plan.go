package main

import (
	"math/rand/v2"
	"strconv"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/steps"
)

// A lane is a provider, set up in one way.
const (
	asterNumbered = "aster"            // Folio numbers its documents, and can look them up
	asterFindable = "aster-unnumbered" // only the key prevents a duplicate
	asterBlind    = "aster-blind"      // nor is there a look-up
	peppol        = "econnect"
	direct        = "hacienda"
)

var lanes = []string{asterNumbered, asterFindable, asterBlind, peppol, direct}

// What an operation asks for. All but cancel name a saga.
const (
	invoice  = "invoice"
	checkout = "checkout" // a charge that can be refunded, an invoice and an e-mail
	credit   = "credit"
	annul    = "annul"
	cancel   = "cancel" // of a checkout
)

// The flaws that make a provider refuse a document.
const (
	atTheDoor = "door"
	byVerdict = "verdict"
)

const invoiceTotal = 100

// Operation is one request of the application. It is exported for net/rpc.
type Operation struct {
	Kind, Lane, Sale string
	// N is an invoice's revision, a return's number, or an annulment's version.
	N      int
	Amount int64
	Flaw   string
	// Revision is the one that an annulment names.
	Revision int
	// Sure tells that nothing in its story gives a reason to refuse it.
	Sure bool
}

func (op Operation) saga() string { return op.Lane + "-" + op.Kind }

func (op Operation) key() keys.Key {
	switch op.Kind {
	case credit:
		return keys.Return(op.Sale, op.N)
	case annul:
		return op.annulment().Key()
	}
	return keys.Order(op.Sale).Revision(op.N)
}

func (op Operation) annulment() steps.Annulment {
	return steps.Annulment{Of: steps.Reference{Key: keys.Order(op.Sale).Revision(op.Revision)}, Reason: "chaos", Version: op.N}
}

// story returns what happens to one sale. The operations of a stage are sent at
// once, when those before have been acknowledged but seldom finished.
func story(random *rand.Rand, n uint64) [][]Operation {
	lane, sale := lanes[random.IntN(len(lanes))], strconv.FormatUint(n, 10)
	op := func(kind string, n int) Operation {
		return Operation{Kind: kind, Lane: lane, Sale: sale, N: n, Amount: invoiceTotal, Revision: 1}
	}
	sure := func(op Operation) Operation { op.Sure = true; return op }
	flawed := func(op Operation) Operation {
		if op.Flaw = atTheDoor; (lane == peppol || lane == direct) && random.IntN(2) == 0 {
			op.Flaw = byVerdict
		}
		return op
	}
	note := func(n int) Operation {
		note := op(credit, n)
		if note.Amount = 35 + random.Int64N(30); random.IntN(8) == 0 {
			return flawed(note)
		}
		return note
	}
	first, second := op(invoice, 1), op(invoice, 2)
	annulSecond := op(annul, 1)
	annulSecond.Revision = 2

	stories := [][][]Operation{
		{{sure(first)}},
		{{sure(first), sure(first)}},
		{{sure(first)}, {note(1)}},
		{{sure(first)}, {note(1), note(2), note(3)}}, // three are always too many
		{{first}, {note(1)}, {op(annul, 1), note(2)}},
		{{first}, {op(annul, 1), op(annul, 1), op(annul, 2)}},
		{{first, op(annul, 1)}},
		{{flawed(first)}, {second}},
		{{flawed(first)}, {second}, {annulSecond, note(1)}},
		{{flawed(first)}, {op(annul, 1), second}},
		{{first}, {second}}, // a revision of an invoice that needs none
		{{sure(op(checkout, 1))}},
		{{sure(op(checkout, 1)), sure(op(checkout, 1))}},
		{{op(checkout, 1)}, {op(cancel, 1)}},
		{{flawed(op(checkout, 1))}},
	}
	return stories[random.IntN(len(stories))]
}
