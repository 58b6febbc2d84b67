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
)

// Reference names a document. To find one in the ledger, set Key, or else Clave
// or Number. The references that Folio hands back have all that it knows.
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

func (r Reference) fits(s *storedEntry) bool {
	fits := func(want, have string) bool { return want == "" || want == have }
	own := s.reference()
	return fits(r.Series, own.Series) && fits(r.Number, own.Number) && fits(r.Clave, own.Clave) && (r.Year == 0 || r.Year == own.Year)
}

// resolve returns the key of the one document that a reference fits, among
// those that are eligible. A number or a clave names the last revision to bear it.
func resolve(ctx context.Context, call *saga.Call, ref Reference, eligible func(*storedEntry) bool) (keys.Key, error) {
	if err := commitTracked(call); err != nil {
		return keys.Key{}, err
	}
	if !ref.Key.IsZero() {
		return ref.Key, awaitEntry(ctx, call, ref.Key)
	}
	found, err := NewLedger(call.Engine()).identified(ctx, cmp.Or(ref.Clave, ref.Number))
	found = slices.DeleteFunc(found, func(s *storedEntry) bool { return !ref.fits(s) || !eligible(s) })
	if err != nil {
		return keys.Key{}, err
	}
	if len(found) == 0 {
		return keys.Key{}, because(ErrReference, "the ledger has no such document; one from before Folio needs Ledger.Import")
	}
	latest := slices.MaxFunc(found, func(a, b *storedEntry) int { return a.Key.Version() - b.Key.Version() })
	for _, s := range found {
		if s.Key.Base() != latest.Key.Base() {
			return keys.Key{}, because(ErrReference, "the reference fits both %s and %s; give its Series, its Year or its Key", latest.Key, s.Key)
		}
	}
	// Next year the same request would replay this one, and do nothing.
	if ref.Clave == "" && ref.Year == 0 && latest.Year != 0 && !strings.Contains(ref.Number, strconv.Itoa(latest.Year)) {
		return keys.Key{}, because(ErrReference, "series %s has that number every year; give its Year", latest.Series)
	}
	return latest.Key, nil
}

// awaitEntry waits, for up to an hour, while a run with the key has been started
// but has entered no document yet. A rejection now would be replayed for ever.
func awaitEntry(ctx context.Context, call *saga.Call, key keys.Key) error {
	waited := call.Now.Sub(call.Began)
	all, err := NewLedger(call.Engine()).revisions(ctx, key)
	if err != nil || all.get(key) != nil || waited > time.Hour {
		return err
	}
	runs, err := call.Engine().List(ctx, saga.Filter{Key: key, States: []saga.State{saga.Running, saga.Waiting, saga.Parked}})
	if err != nil || !slices.ContainsFunc(runs, func(run saga.Info) bool { return run.Saga != call.Run.Saga || key.String() != call.Run.Key }) {
		return err
	}
	return &saga.Error{
		Kind: saga.KindPending, Code: "entry_awaited", After: max(waited/2, 50*time.Millisecond),
		Message: "it waits for the run " + key.String() + " to enter its document",
	}
}
