package steps

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// bearer is a revision that bears a printed number or a clave.
type bearer struct {
	Key     keys.Key `json:"key"`
	Year    int      `json:"year,omitzero"`
	Counter int64    `json:"counter,omitzero"`
}

var (
	// bearers indexes numbers by their text and series, and claves by their text
	// and no series. A transaction can name such a record without knowing the
	// document, and so can refuse a repeat or wait for a document to come.
	bearers = saga.Table[[]bearer]{Name: "steps.bearers"}
	// identifiers is the same index with one record for each text and revision.
	// It has the entries of storage format 1, and those that overflow bearers.
	identifiers = saga.Table[bool]{Name: "steps.identifiers"}
)

// maxBearers bounds a record of no series, as a provider may assign one text to
// any number of documents.
const maxBearers = 100

func indexKey(text, series string) string { return url.PathEscape(text) + "/" + url.PathEscape(series) }

// identify gives doc the number and the clave that it lacks, and indexes them.
func (revs *documentTx) identify(doc *storedEntry, number, clave string) (err error) {
	if doc.Number == "" && number != "" {
		doc.Number = number
		err = index(revs.tx, doc, number, doc.reference().Series)
	}
	if doc.Clave == "" && clave != "" {
		doc.Clave = clave
		err = errors.Join(err, index(revs.tx, doc, clave, ""))
	}
	return err
}

func index(tx *saga.Tx, doc *storedEntry, text, series string) error {
	all, _, err := bearers.Get(tx, indexKey(text, series))
	switch {
	case err != nil:
		return err
	case series == "" && len(all) >= maxBearers:
		return identifiers.Put(tx, indexKey(text, "")+doc.Key.String(), true)
	}
	return bearers.Put(tx, indexKey(text, series), append(all, doc.bearer()))
}

func (s *storedEntry) bearer() bearer { return bearer{s.Key, s.reference().Year, s.Counter} }

// identified returns the revisions that have text as their number or clave.
func (l Ledger) identified(ctx context.Context, text string) ([]*storedEntry, error) {
	if text == "" || len(text) > maxIdentifier {
		return nil, nil
	}
	var hits []keys.Key
	for record, err := range bearers.Scan(ctx, l.engine, indexKey(text, ""), indexEnd(text)) {
		if err != nil {
			return nil, err
		}
		for _, b := range record.Value {
			hits = append(hits, b.Key)
		}
	}
	return l.withIdentifiers(ctx, text, hits)
}

// withIdentifiers returns the revisions of hits, and those that identifiers lists for text.
func (l Ledger) withIdentifiers(ctx context.Context, text string, hits []keys.Key) (all []*storedEntry, err error) {
	for record, err := range identifiers.Scan(ctx, l.engine, indexKey(text, ""), indexEnd(text)) {
		if err != nil {
			return nil, err
		}
		key, err := indexedKey(record.Key)
		if err != nil {
			return nil, err
		}
		hits = append(hits, key)
	}
	slices.SortFunc(hits, func(a, b keys.Key) int { return strings.Compare(a.String(), b.String()) })
	hits = slices.Compact(hits)
	found, err := l.readRevisions(ctx, hits)
	for _, key := range hits {
		if s := found[key.Base().String()].get(key); s != nil {
			all = append(all, s)
		}
	}
	return all, err
}

// indexEnd is the least key after all that begin with text and a slash.
func indexEnd(text string) string { return url.PathEscape(text) + "0" }

// indexedKey reads the revision's key that follows the first slash of a record's.
func indexedKey(record string) (keys.Key, error) {
	_, text, _ := strings.Cut(record, "/")
	return keys.Parse(text)
}
