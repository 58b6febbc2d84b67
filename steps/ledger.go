package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// Ledger is the record that the steps keep of every document and number. Each
// of its methods concerns the context's tenant.
type Ledger struct{ engine *saga.Engine }

// NewLedger returns the ledger in an engine's store. The engine needs no sagas
// and no call of Work.
func NewLedger(e *saga.Engine) Ledger { return Ledger{e} }

// Get returns the revision with exactly that key, or saga.ErrNotFound.
func (l Ledger) Get(ctx context.Context, key keys.Key) (Entry, error) {
	all, err := l.revisions(ctx, key)
	return entryOf(key, all.get(key), err)
}

// Latest returns the latest revision of a key, or saga.ErrNotFound. The next
// has the key entry.Key.Revision(entry.Key.Version()+1).
func (l Ledger) Latest(ctx context.Context, key keys.Key) (Entry, error) {
	all, err := l.revisions(ctx, key)
	return entryOf(key, all.latest(), err)
}

func entryOf(key keys.Key, s *storedEntry, err error) (Entry, error) {
	switch {
	case err != nil:
		return Entry{}, err
	case s == nil:
		return Entry{}, fmt.Errorf("%w: the ledger has no document %s", saga.ErrNotFound, key)
	}
	return s.entry(), nil
}

// Find returns every revision of the key that text spells, and then those that
// have it as their number or their clave. Finding none is no error.
func (l Ledger) Find(ctx context.Context, text string) ([]Entry, error) {
	var byKey revisions
	found, err := l.identified(ctx, text)
	if key, invalid := keys.Parse(text); err == nil && invalid == nil {
		byKey, err = l.revisions(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, s := range append(byKey, slices.DeleteFunc(found, func(s *storedEntry) bool { return byKey.get(s.Key) != nil })...) {
		entries = append(entries, s.entry())
	}
	return entries, nil
}

// Unfiled streams the documents that have not been filed, and whose filing
// deadline is from since up to until, the earliest first. A document is filed
// when the provider holds it and no verdict has gone against it. Void and
// revised ones are left out.
//
// It scans a small index row for every deadline in that time, met or not, so a
// frequent check should bound since; the zero time is all that are overdue.
func (l Ledger) Unfiled(ctx context.Context, since, until time.Time) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for s, err := range l.indexed(ctx, deadlines, deadlinePrefix(since), deadlinePrefix(until)+"0") {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if !s.Listed.IsZero() && !s.Listed.Before(since) && !s.Listed.After(until) && !yield(s.entry(), nil) {
				return
			}
		}
	}
}

// Import enters an invoice that was issued before Folio, as accepted, so that
// it can be credited or annulled and its key cannot be invoiced again. The
// reference needs a Key, and should have all else that is known. credited is
// what earlier notes have taken of total. Repeating an import does nothing.
func (l Ledger) Import(ctx context.Context, invoice Reference, total, credited decimal.Decimal) error {
	err := cmp.Or(invoice.Key.Err(), invoice.check(), checkAmount("total", total), checkAmount("credited amount", credited))
	if err == nil && (credited.IsNegative() || credited.GreaterThan(total)) {
		err = errors.New("the credited amount must be from zero up to the total")
	}
	var twins []*storedEntry
	if err == nil {
		twins, err = l.identified(ctx, invoice.Clave)
	}
	for _, twin := range twins {
		if twin.Clave == invoice.Clave && twin.Key != invoice.Key {
			err = fmt.Errorf("%w: %s has the same clave", saga.ErrConflict, twin.Key)
		}
	}
	if err == nil {
		err = l.engine.Update(ctx, func(tx *saga.Tx) error { return enterImport(tx, invoice, total, credited) })
	}
	if err != nil {
		return fmt.Errorf("steps: importing %s: %w", invoice.Key, err)
	}
	return nil
}

func enterImport(tx *saga.Tx, invoice Reference, total, credited decimal.Decimal) error {
	revs, err := openDocument(tx, invoice.Key)
	if err != nil {
		return err
	}
	if old := revs.latest(); old != nil {
		same := old.Key == invoice.Key && old.Run == saga.Ref{} && old.Number == invoice.Number && old.Clave == invoice.Clave
		if same && (total.IsZero() || old.Total.Equal(total)) {
			return nil
		}
		return saga.ErrConflict
	}
	doc := revs.add(invoice.Key, saga.Ref{})
	doc.OldSeries, doc.OldYear = invoice.Series, invoice.Year
	doc.Kind, doc.Status, doc.ID, doc.Total, doc.SentAt, doc.At = KindInvoice, Accepted, invoice.ID, total, doc.At, invoice.At
	if credited.IsPositive() {
		doc.Credits = []Share{{Amount: credited}}
	}
	return errors.Join(revs.identify(doc, invoice.Number, invoice.Clave), revs.save(doc))
}

func (l Ledger) revisions(ctx context.Context, key keys.Key) (revisions, error) {
	if err := key.Err(); err != nil {
		return nil, err
	}
	found, err := documents.Read(ctx, l.engine, key.Base().String())
	return found[key.Base().String()], err
}

// identified returns the revisions that have text as their number or clave.
func (l Ledger) identified(ctx context.Context, text string) (all []*storedEntry, err error) {
	if text == "" || len(text) > maxIdentifier {
		return nil, nil
	}
	for found, err := range l.indexed(ctx, identifiers, identifierPrefix(text)+"/", identifierPrefix(text)+"0") {
		if err != nil {
			return nil, err
		}
		all = append(all, found)
	}
	return all, nil
}

const page = 500

// indexed streams the revisions in a range of an index, reading them a page at a time.
func (l Ledger) indexed(ctx context.Context, index saga.Table[bool], from, to string) iter.Seq2[*storedEntry, error] {
	return func(yield func(*storedEntry, error) bool) {
		var hits []keys.Key
		flush := func(err error) bool {
			var found map[string]revisions
			if err == nil {
				found, err = l.readRevisions(ctx, hits)
			}
			if err != nil {
				yield(nil, err)
				return false
			}
			for _, key := range hits {
				if s := found[key.Base().String()].get(key); s != nil && !yield(s, nil) {
					return false
				}
			}
			hits = hits[:0]
			return true
		}
		for record, err := range index.Scan(ctx, l.engine, from, to) {
			if err == nil && !record.Value {
				continue
			}
			_, text, _ := strings.Cut(record.Key, "/")
			key, invalid := keys.Parse(text)
			hits = append(hits, key)
			if err = cmp.Or(err, invalid); (err != nil || len(hits) == page) && !flush(err) {
				return
			}
		}
		flush(nil)
	}
}

// readRevisions reads the revisions of many keys, by the text of each key's base.
func (l Ledger) readRevisions(ctx context.Context, of []keys.Key) (map[string]revisions, error) {
	bases := make([]string, len(of))
	for i, key := range of {
		bases[i] = key.Base().String()
	}
	return documents.Read(ctx, l.engine, bases...)
}
