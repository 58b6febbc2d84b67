package steps

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// providerID maps a provider's id to its document, and holds a verdict that was
// reported before the upload's reply named the id.
type providerID struct {
	Tenant  string   `json:"tenant,omitzero"`
	Key     keys.Key `json:"key,omitzero"`
	Verdict Verdict  `json:"verdict,omitzero"`
}

// providerIDs are all in the default tenant, since an event names no tenant.
var providerIDs = saga.Table[providerID]{Name: "steps.mailboxes"}

// maxEarlyPolls bounds the polls that unauthenticated callbacks can cause for one document.
const maxEarlyPolls = 10

func providerIDKey(provider, id string) string {
	return url.PathEscape(provider) + "/" + url.PathEscape(id)
}

// Report takes a webhook's event about the document that the named provider
// knows by id: its wire key (Destination.Key) or its Receipt.ID. It finds the
// document in any tenant, whatever the context's is, records the verdict in the
// ledger and wakes the runs that wait for it.
//
// Events may come twice, out of order, or before the reply to the upload. Of
// two verdicts the one with the later At stands, and otherwise the rejection.
// A verdict for an id that is not known yet is kept until it is, so pass one
// only from an authenticated event. The zero Verdict, which is safe to pass for
// anyone, only asks for an early poll and stores nothing for an unknown id.
//
// After an error, have the provider deliver the event again.
func Report(ctx context.Context, e *saga.Engine, provider, id string, verdict Verdict) error {
	if err := checkName("provider", provider); err != nil {
		return fmt.Errorf("steps: %w", err)
	}
	if id == "" || len(id) > maxID {
		return nil // no document has such an id
	}
	verdict = verdict.storable()
	var known providerID
	err := e.Update(saga.WithTenant(ctx, ""), func(tx *saga.Tx) (err error) {
		if known, _, err = providerIDs.Get(tx, providerIDKey(provider, id)); err != nil || !verdict.overrules(known.Verdict) {
			return err
		}
		known.Verdict = verdict
		return providerIDs.Put(tx, providerIDKey(provider, id), known)
	})
	if err != nil || known.Key.IsZero() {
		return err
	}
	return e.Update(saga.WithTenant(ctx, known.Tenant), func(tx *saga.Tx) error {
		revs, doc, err := find(tx, known.Key)
		switch {
		case err != nil:
		case known.Verdict.overrules(doc.Verdict):
			err = cmp.Or(revs.recordVerdict(doc, known.Verdict), revs.save(doc))
		case doc.open() && doc.EarlyPolls < maxEarlyPolls:
			doc.EarlyPolls++
			err = revs.save(doc)
		}
		return err
	})
}

// registerIDs directs the events for these ids to a document of the context's
// tenant, and returns a verdict that has come already.
func registerIDs(ctx context.Context, e *saga.Engine, provider string, key keys.Key, ids ...string) (verdict Verdict, err error) {
	own := providerID{Tenant: saga.TenantFrom(ctx), Key: key}
	err = e.Update(saga.WithTenant(ctx, ""), func(tx *saga.Tx) error {
		verdict = Verdict{}
		for _, id := range ids {
			if id == "" || len(id) > maxID {
				continue
			}
			known, _, err := providerIDs.Get(tx, providerIDKey(provider, id))
			if err == nil && (known.Tenant != own.Tenant || known.Key != own.Key) {
				if !known.Key.IsZero() {
					known.Verdict = Verdict{} // it was about the document that had the id before
				}
				known.Tenant, known.Key = own.Tenant, own.Key
				err = providerIDs.Put(tx, providerIDKey(provider, id), known)
			}
			if err != nil {
				return err
			}
			if known.Verdict.overrules(verdict) {
				verdict = known.Verdict
			}
		}
		return nil
	})
	return verdict, err
}
