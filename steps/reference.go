package steps

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// Reference names a document. To find one in the ledger, set Key, or else Clave
// or Number. The references that Folio hands back have all that it knows.
type Reference struct {
	// Key is its business key, if it is in the ledger.
	Key keys.Key `json:"key,omitzero"`
	// Series is needed only when several have printed the same Number.
	Series string `json:"series,omitzero"`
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
		checkText("reference's series", r.Series, maxIdentifier),
		checkText("reference's number", r.Number, maxIdentifier),
		checkText("reference's clave", r.Clave, maxIdentifier),
		checkText("reference's id", r.ID, maxID),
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

func (r Reference) fits(s *sheet) bool {
	fits := func(want, have string) bool { return want == "" || want == have }
	return fits(r.Series, s.Series) && fits(r.Number, s.Number) && fits(r.Clave, s.Clave)
}

// resolve returns the key of the one document that a reference fits, among
// those that are eligible. A number or a clave names the last revision to bear it.
func resolve(ctx context.Context, call *saga.Call, ref Reference, eligible func(*sheet) bool) (keys.Key, error) {
	if err := catchUp(call); err != nil || !ref.Key.IsZero() {
		return ref.Key, err
	}
	found, err := NewLedger(call.Engine()).identified(ctx, cmp.Or(ref.Clave, ref.Number))
	found = slices.DeleteFunc(found, func(s *sheet) bool { return !ref.fits(s) || !eligible(s) })
	if err != nil {
		return keys.Key{}, err
	}
	if len(found) == 0 {
		return keys.Key{}, because(ErrReference, "the ledger has no such document; one from before Folio needs Ledger.Import")
	}
	latest := slices.MaxFunc(found, func(a, b *sheet) int { return a.Key.Version() - b.Key.Version() })
	for _, s := range found {
		if s.Key.Base() != latest.Key.Base() {
			return keys.Key{}, because(ErrReference, "the reference fits both %s and %s; give its Series or its Key", latest.Key, s.Key)
		}
	}
	return latest.Key, nil
}
