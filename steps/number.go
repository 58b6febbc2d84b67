package steps

import (
	"context"
	"errors"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// AssignNumber gives a business key the next number of a series, once, and
// enters it in the ledger as pending.
//
// A revision's key (keys.Key.Revision) waits until the earlier revision has an
// outcome, and is rejected with ErrStatus if that one issued. It inherits the
// earlier number unless that is spent or void.
//
// If the run is rejected before the document is sent, the number is held for a
// revision. If it is cancelled, the number is void.
func AssignNumber(series Series) Step[keys.Key, Number] {
	return Step[keys.Key, Number]{err: series.check(), key: itself, run: numberer{series, new(memo[bool])}.assign}
}

// numbering is the input of assign-number. It names the series, so that one key
// in two series is a conflict.
type numbering struct {
	Key    keys.Key `json:"key"`
	Series string   `json:"series"`
}

// numberer takes the numbers of a series.
type numberer struct {
	Series
	books *memo[bool] // the books that are known to be stored
}

func (s numberer) assign(r *saga.Run, key keys.Key) (Number, error) {
	return saga.Step[numbering, Number]{
		Name: "assign-number", Local: true,
		Key:   func(in numbering) keys.Key { return in.Key },
		Do:    s.take,
		Track: trackNumber,
		Undo: func(_ context.Context, call *saga.Call, in numbering, _ Number) error {
			return giveUp(call, in.Key)
		},
	}.Call(r, numbering{key, s.Name})
}

func (s numberer) take(_ context.Context, call *saga.Call, in numbering) (Number, error) {
	s.Name = in.Series
	at, year := s.date(call.Began)
	n := Number{Key: in.Key, Series: s.Name, Year: year, Counter: 1, At: at, Strict: s.Strict}
	if _, err := s.print(n); err != nil {
		return n, err // before a number is taken that could not be printed
	}

	var doc *storedEntry
	var counter *int64
	err := call.Update(func(tx *saga.Tx) error {
		revs, err := openDocument(tx, in.Key)
		if err != nil {
			return err
		}
		if doc, err = s.enter(revs, call, n); err != nil {
			return err
		}
		n.Replaces, counter = revs.replaced(doc), &doc.Counter
		if doc.Counter == 0 {
			if counter, err = tx.Next(sequence(doc.Series, doc.Year), in.Key.String(), s.Last); err != nil {
				return err
			}
		}
		if _, known := s.books.get(call, sequence(doc.Series, doc.Year)); !known {
			err = ensureBook(tx, doc.Series, doc.Year)
		}
		return errors.Join(err, revs.save(doc))
	})
	if errors.Is(err, saga.ErrExhausted) {
		return n, parkf(codeExhausted, "series %s has used its last number, %d", s.Name, s.Last)
	} else if err != nil {
		return n, err
	}
	s.books.put(call, sequence(doc.Series, doc.Year), true)

	n.Year, n.Counter, n.Text, n.FileBy = doc.Year, *counter, doc.Number, doc.FileBy
	if n.At, _ = s.date(doc.At); n.Text == "" {
		n.Text, err = s.print(n)
	}
	return n, err
}

// enter puts a key's document in the series, with all but a new counter: that
// is known only after the commit, and trackNumber adds it.
func (s Series) enter(revs *documentTx, call *saga.Call, n Number) (*storedEntry, error) {
	doc, err := revs.getOrAdd(n.Key, call.Run)
	switch {
	case err != nil:
		return nil, err
	case doc.Series == s.Name:
		return doc, nil // an earlier attempt got this far
	case doc.Series != "" || doc.Status != Pending:
		return nil, because(ErrStatus, "%s is already %s, outside series %s", doc.Key, doc.status(), s.Name)
	}
	doc.At, doc.Reuse = n.At, s.ReuseRejected
	if held := revs.heldNumber(); held != nil && held.Series == s.Name {
		doc.Series, doc.Year, doc.Counter, doc.FileBy = held.Series, held.Year, held.Counter, held.FileBy
		return doc, revs.identify(doc, held.Number, "")
	}
	revs.voidHeldNumber(doc)
	if doc.Series, doc.Year = s.Name, n.Year; s.FileWithin > 0 {
		doc.FileBy = n.At.Add(s.FileWithin)
	}
	return doc, nil
}

func trackNumber(tx *saga.Tx, in numbering, progress saga.Progress[Number]) error {
	if progress.Result == nil {
		return nil
	}
	n := progress.Result
	return edit(tx, in.Key, func(revs *documentTx, doc *storedEntry) error {
		doc.Counter = n.Counter
		return revs.identify(doc, n.Text, "")
	})
}

// giveUp is the undo of the steps that enter a document before it is sent.
func giveUp(call *saga.Call, key keys.Key) error {
	return call.Update(func(tx *saga.Tx) error {
		return edit(tx, key, func(revs *documentTx, doc *storedEntry) error {
			switch cancelled := errors.Is(call.Cause, saga.ErrCancelled); {
			case cancelled && revs.voidable(doc):
				doc.set(Void, call.Cause.Error())
			case doc.Status == Pending:
				doc.set(Rejected, call.Cause.Error())
			}
			return nil
		})
	})
}
