package steps

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

// Reference names a document. To find one in the ledger, set Key, or else Clave
// or Number. One whose fields contradict each other is refused with
// ErrReference. The references that Folio hands back have all that it knows.
type Reference struct {
	// Key is its business key, if it is in the ledger.
	Key keys.Key `json:"key,omitzero"`
	// Series is needed only when several have printed the same Number.
	Series string `json:"series,omitzero"`
	// Year is needed with a Number of a yearly series that does not spell it.
	Year   int    `json:"year,omitzero"`
	Number string `json:"number,omitzero"`
	Clave  string `json:"clave,omitzero"`
	// ID is the provider's id for it.
	ID string `json:"id,omitzero"`
	// At is its date.
	At time.Time `json:"at,omitzero"`
}

func (r Reference) check() error {
	if !r.Key.IsZero() && r.Key.Err() != nil {
		return r.Key.Err()
	}
	return cmp.Or(
		driver.CheckText("reference's series", r.Series, maxIdentifier),
		driver.CheckText("reference's number", r.Number, maxIdentifier),
		driver.CheckText("reference's clave", r.Clave, maxIdentifier),
		driver.CheckText("reference's id", r.ID, maxID),
		checkTime(r.At),
	)
}

// checkFindable is check for a reference that has to be found in the ledger.
func (r Reference) checkFindable() error {
	if r.Key.IsZero() && r.Clave == "" && r.Number == "" {
		return errors.New("the reference needs a Key, a Clave or a Number")
	}
	return r.check()
}

func (r Reference) fits(s *storedEntry) bool {
	fits := func(want, have string) bool { return want == "" || want == have }
	own := s.reference()
	return fits(r.Series, own.Series) && fits(r.Number, own.Number) && fits(r.Clave, own.Clave) && (r.Year == 0 || r.Year == own.Year)
}

// contradicts reports that r and s both have some field, and differ in it.
func (r Reference) contradicts(s *storedEntry) bool {
	own := s.reference()
	given := Receipt{Number: r.Number, Clave: r.Clave}
	differs := func(number, clave string) bool { return given.otherIdentity(KindInvoice, number, clave) != Reference{} }
	return clash(r.Series, own.Series) || clash(r.Year, own.Year) || clash(r.ID, own.ID) ||
		differs(own.Number, own.Clave) && differs(cmp.Or(s.HeldAs.Number, own.Number), cmp.Or(s.HeldAs.Clave, own.Clave))
}

func clash[T comparable](a, b T) bool {
	var zero T
	return a != zero && b != zero && a != b
}

// checkAgainst refuses a reference that has led to a document, but describes
// none of its revisions.
func (r Reference) checkAgainst(all revisions) error {
	if slices.ContainsFunc(all, func(s *storedEntry) bool { return !r.contradicts(s) }) {
		return nil
	}
	return because(ErrReference, "the reference names %s, which has another series, year, number, clave or id; correct it, and ask again under the next version", all.latest().Key.Base())
}

// revision returns the one that r names among those of a document, preferring
// the one in force. A Key stands for any of them, unless exact is set or its
// version is in force.
func (r Reference) revision(all revisions, exact bool) *storedEntry {
	if r.Key.IsZero() {
		return slices.DeleteFunc(slices.Clone(all), func(s *storedEntry) bool { return !r.fits(s) }).current()
	}
	if named := all.get(r.Key); exact || named != nil && named.inForce() && r.Key.Version() > 1 {
		return named
	}
	return all.current()
}

// resolve returns a key of the one document that a reference fits, among those
// that are eligible. If the ledger has none yet, its error is a wait for it.
func resolve(ctx context.Context, call *saga.Call, ref Reference, eligible func(*storedEntry) bool) (keys.Key, error) {
	if err := commitTracked(call); err != nil {
		return keys.Key{}, err
	}
	if !ref.Key.IsZero() {
		return ref.Key, call.Update(func(tx *saga.Tx) error {
			revs, err := openDocument(tx, ref.Key)
			if err == nil && revs.mayYetHave(ref.Key) {
				return awaitDocument(tx, call, untilWoken)
			}
			return err
		})
	}
	found, err := NewLedger(call.Engine()).identified(ctx, ref.text())
	if err != nil {
		return keys.Key{}, err
	}
	key, err := ref.choose(found, eligible)
	if err != nil || !key.IsZero() {
		return key, err
	}
	// No other document will come with a clave that one has.
	named := slices.DeleteFunc(slices.Clone(found), func(s *storedEntry) bool { return ref.Clave == "" || s.Clave != ref.Clave || !s.held() })
	if len(named) > 0 {
		if err := ref.checkAgainst(named); err != nil {
			return key, err
		}
	}
	return key, awaitBearer(ctx, call, ref, found)
}

// referredTo returns the revisions of the document that a reference names, or
// none if it names none or several.
func (l Ledger) referredTo(ctx context.Context, ref Reference) (revisions, error) {
	key := ref.Key
	if key.IsZero() {
		found, err := l.identified(ctx, ref.text())
		if key, _ = ref.choose(found, anyKind); key.IsZero() {
			return nil, err
		}
	}
	return l.revisions(ctx, key)
}

// text is what the index is asked for.
func (r Reference) text() string { return cmp.Or(r.Clave, r.Number) }

// choose returns the key of the one document in found that r fits, or else the zero Key.
func (r Reference) choose(found []*storedEntry, eligible func(*storedEntry) bool) (keys.Key, error) {
	found = slices.DeleteFunc(slices.Clone(found), func(s *storedEntry) bool { return !r.fits(s) || !eligible(s) })
	if len(found) == 0 {
		return keys.Key{}, nil
	}
	latest := slices.MaxFunc(found, func(a, b *storedEntry) int { return a.Key.Version() - b.Key.Version() })
	for _, s := range found {
		if s.Key.Base() != latest.Key.Base() {
			return keys.Key{}, because(ErrReference, "the reference fits both %s and %s; give its Series, its Year or its Key", latest.Key, s.Key)
		}
	}
	// Next year the same request would replay this one, and do nothing.
	if r.Clave == "" && r.Year == 0 && latest.Year != 0 && !strings.Contains(r.Number, strconv.Itoa(latest.Year)) {
		return keys.Key{}, because(ErrReference, "series %s may have that number every year; give its Year", latest.Series)
	}
	return latest.Key, nil
}

func anyKind(*storedEntry) bool { return true }
