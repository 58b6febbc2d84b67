package steps

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// folder is a business key's revisions, open for change in a transaction.
type folder struct {
	tx *saga.Tx
	revisions
}

// The keys of the two indexes are what is indexed, a slash, and a revision's
// key. A record cannot be deleted, so one that no longer holds is false.
var (
	identifiers = saga.Table[bool]{Name: "steps.identifiers"}
	deadlines   = saga.Table[bool]{Name: "steps.deadlines"}
)

func identifierPrefix(text string) string { return url.PathEscape(text) }

func deadlinePrefix(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05") }

func openFolder(tx *saga.Tx, key keys.Key) (*folder, error) {
	all, _, err := documents.Get(tx, key.Base().String())
	return &folder{tx, all}, err
}

// edit changes a revision that is in the ledger.
func edit(tx *saga.Tx, key keys.Key, change func(*folder, *sheet) error) error {
	f, doc, err := find(tx, key)
	if err == nil {
		err = change(f, doc)
	}
	if err != nil {
		return err
	}
	return f.save(doc)
}

func find(tx *saga.Tx, key keys.Key) (*folder, *sheet, error) {
	f, err := openFolder(tx, key)
	doc := f.get(key)
	if err == nil && doc == nil {
		err = because(ErrReference, "the ledger has no document %s", key)
	}
	return f, doc, err
}

// begin returns key's revision, and enters it as pending if it is new and no
// other can issue. Its error is then a wait or a rejection.
func (f *folder) begin(key keys.Key, run saga.Ref) (*sheet, error) {
	if doc := f.get(key); doc != nil {
		return doc, nil
	}
	// An earlier revision than the latest is alive only if its verdict changed.
	switch alive := f.last(func(s *sheet) bool { return !s.dead() }); {
	case len(f.revisions) == 0:
	case f.latest().Key.Version() > key.Version():
		return nil, because(ErrStatus, "%s has been replaced by %s", key, f.latest().Key)
	case f.last(func(s *sheet) bool { return s.Withdrawn }) != nil:
		return nil, because(ErrStatus, "%s cannot be revised, as it has been annulled; a new sale needs a key of its own", key.Base())
	case len(f.revisions) >= maxRevisions:
		return nil, because(ErrStatus, "a document is limited to %d revisions", maxRevisions)
	case alive == nil:
	case alive.open() && alive.Run != run:
		return nil, wait(f.tx, time.Hour, "earlier_revision_open", "it waits for the outcome of %s, which is %s", alive.Key, alive.Status)
	default:
		return nil, because(ErrStatus, "%s cannot be revised, as it is %s", alive.Key, alive.status())
	}
	return f.add(key, run), nil
}

// current returns the revision that is or may come to be in force, or else the latest.
func (r revisions) current() *sheet {
	return cmp.Or(r.last(func(s *sheet) bool { return !s.dead() }), r.latest())
}

func (f *folder) add(key keys.Key, run saga.Ref) *sheet {
	doc := &sheet{Entry: Entry{Key: key, Status: Pending, At: f.tx.Now().UTC(), Run: run}}
	f.revisions = append(f.revisions, doc)
	slices.SortFunc(f.revisions, func(a, b *sheet) int { return a.Key.Version() - b.Key.Version() })
	return doc
}

// voidHeldNumber explains a number that was held for doc, which will not use it.
func (f *folder) voidHeldNumber(doc *sheet) {
	if held := f.holder(); held != nil && held != doc {
		held.set(Void, fmt.Sprintf("replaced by %s, which does not use its number; it was rejected: %s", doc.Key, held.Reason))
	}
}

// identify gives doc the number and the clave that it lacks, and indexes them.
func (f *folder) identify(doc *sheet, number, clave string) (err error) {
	for field, text := range map[*string]string{&doc.Number: number, &doc.Clave: clave} {
		if *field == "" && text != "" {
			*field = text
			err = errors.Join(err, identifiers.Put(f.tx, identifierPrefix(text)+"/"+doc.Key.String(), true))
		}
	}
	return err
}

// listDeadlines keeps the index of deadlines true for just what is unfiled.
func (f *folder) listDeadlines() (err error) {
	for _, s := range f.revisions {
		var due time.Time
		if s == f.latest() && !s.held() && s.Status != Void {
			due = s.FileBy
		}
		if due.Equal(s.Listed) {
			continue
		}
		for i, at := range []time.Time{s.Listed, due} {
			if !at.IsZero() {
				err = errors.Join(err, deadlines.Put(f.tx, deadlinePrefix(at)+"/"+s.Key.String(), i == 1))
			}
		}
		s.Listed = due
	}
	return err
}

// judge records a verdict, unless the one that doc has stands. One that comes
// before the upload's own outcome changes the status when that does.
func (f *folder) judge(doc *sheet, verdict Verdict) (err error) {
	if verdict.overrules(doc.Verdict) {
		if len(verdict.Answer) > 0 || doc.Verdict.given() {
			err = answers.Put(f.tx, doc.Key.String(), verdict.Answer)
		}
		doc.Verdict, doc.Verdict.Answer = verdict, nil
	}
	switch {
	case !doc.arrived():
	case doc.Verdict.Status == Accepted:
		doc.set(Accepted, "")
	case doc.Verdict.Status == Rejected && doc.Status != Void:
		doc.set(Rejected, doc.Verdict.explanation())
	}
	return err
}

// save stores the folder after a change to doc. If doc is a credit note or an
// annulment, its share of the invoice follows its status in the same commit.
func (f *folder) save(doc *sheet) error {
	if err := f.listDeadlines(); err != nil {
		return err
	}
	if err := documents.Put(f.tx, doc.Key.Base().String(), f.revisions); err != nil || !doc.Reserved {
		return err
	}
	return edit(f.tx, doc.Refers.Key, func(_ *folder, invoice *sheet) error {
		share := Share{Key: doc.Key, Amount: doc.Total, Pending: doc.open()}
		switch i := slices.IndexFunc(invoice.Credits, func(s Share) bool { return s.Key == doc.Key }); {
		case i >= 0 && doc.gone():
			invoice.Credits = slices.Delete(invoice.Credits, i, i+1)
		case i >= 0:
			invoice.Credits[i] = share
		case !doc.gone():
			invoice.Credits = append(invoice.Credits, share)
		}
		return nil
	})
}

// gone reports that a note no longer counts against its invoice.
func (s *sheet) gone() bool { return s.dead() || s.status() == Annulled }

// wait suspends a step until a record that tx has read changes, and says why
// in the run's report.
func wait(tx *saga.Tx, patience time.Duration, code, format string, args ...any) error {
	err := tx.Wait(patience)
	if pending, ok := errors.AsType[*saga.Error](err); ok {
		pending.Code, pending.Message = code, fmt.Sprintf(format, args...)
	}
	return err
}
