package steps

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// Ledger is the record that the steps keep of every document and number. Each
// of its methods concerns the context's tenant.
type Ledger struct{ engine *saga.Engine }

// NewLedger returns the ledger in an engine's store. The engine needs no sagas
// and no call of Work.
func NewLedger(e *saga.Engine) Ledger { return Ledger{e} }

// Get returns the revision with exactly that key, or saga.ErrNotStored.
func (l Ledger) Get(ctx context.Context, key keys.Key) (Entry, error) {
	all, err := l.revisions(ctx, key)
	return l.entryOf(ctx, key, all.get(key), err)
}

// Latest returns the latest revision of a key, or saga.ErrNotStored. The next
// has the key entry.Key.Revision(entry.Key.Version()+1).
func (l Ledger) Latest(ctx context.Context, key keys.Key) (Entry, error) {
	all, err := l.revisions(ctx, key)
	return l.entryOf(ctx, key, all.latest(), err)
}

func (l Ledger) entryOf(ctx context.Context, key keys.Key, s *storedEntry, err error) (Entry, error) {
	switch {
	case err != nil:
		return Entry{}, err
	case s == nil:
		return Entry{}, fmt.Errorf("%w: the ledger has no document %s", saga.ErrNotStored, key)
	}
	return l.entry(ctx, s)
}

// Find returns every revision of the key that text spells, and then those that
// have it as their number or their clave. Finding none is no error.
func (l Ledger) Find(ctx context.Context, text string) (entries []Entry, err error) {
	found, err := l.find(ctx, text)
	for _, s := range found {
		entry, err := l.entry(ctx, s)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, err
}

func (l Ledger) find(ctx context.Context, text string) ([]*storedEntry, error) {
	var byKey revisions
	found, err := l.identified(ctx, text)
	if key, invalid := keys.Parse(text); err == nil && invalid == nil {
		byKey, err = l.revisions(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	return append(byKey, slices.DeleteFunc(found, func(s *storedEntry) bool { return byKey.get(s.Key) != nil })...), nil
}

// Unfiled streams the documents that have not been filed, and whose filing
// deadline is from since up to until, the earliest first. A document is filed
// when the provider holds it and no verdict has gone against it. Void and
// revised ones are left out, as are those of a sale that has been annulled.
//
// It scans a small index row for every deadline in that time, met or not, so a
// frequent check should bound since; the zero time is all that are overdue.
func (l Ledger) Unfiled(ctx context.Context, since, until time.Time) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var hits []keys.Key
		flush := func(err error) bool {
			var found map[string]revisions
			if err == nil {
				found, err = l.readRevisions(ctx, hits)
			}
			if err != nil {
				yield(Entry{}, err)
				return false
			}
			for _, key := range hits {
				all := found[key.Base().String()]
				s := all.get(key)
				if s == nil || !all.unfiled(s) || s.Listed.Before(since) || s.Listed.After(until) {
					continue
				}
				if entry, err := l.entry(ctx, s); !yield(entry, err) || err != nil {
					return false
				}
			}
			hits = hits[:0]
			return true
		}
		for record, err := range deadlines.Scan(ctx, l.engine, deadlinePrefix(since), deadlinePrefix(until)+"0") {
			if err == nil && !record.Value {
				continue
			}
			key, invalid := indexedKey(record.Key)
			hits = append(hits, key)
			if err = cmp.Or(err, invalid); (err != nil || len(hits) == page) && !flush(err) {
				return
			}
		}
		flush(nil)
	}
}

func (l Ledger) revisions(ctx context.Context, key keys.Key) (revisions, error) {
	if err := key.Err(); err != nil {
		return nil, err
	}
	found, err := documents.Read(ctx, l.engine, key.Base().String())
	return found[key.Base().String()], err
}

const page = 500

// readRevisions reads the revisions of many keys, by the text of each key's base.
func (l Ledger) readRevisions(ctx context.Context, of []keys.Key) (map[string]revisions, error) {
	bases := make([]string, len(of))
	for i, key := range of {
		bases[i] = key.Base().String()
	}
	return documents.Read(ctx, l.engine, bases...)
}
