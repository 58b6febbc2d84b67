package steps

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// mailbox is where a provider's id meets its document. The webhook and the
// upload may get there in either order, and the second finds the first.
type mailbox struct {
	Tenant  string   `json:"tenant,omitzero"`
	Key     keys.Key `json:"key,omitzero"`
	Verdict Verdict  `json:"verdict,omitzero"`
}

// mailboxes are all in the default tenant, since an event names no tenant.
var mailboxes = saga.Table[mailbox]{Name: "steps.mailboxes"}

// maxNudges bounds the polls that unauthenticated callbacks can cause for one document.
const maxNudges = 10

func address(provider, id string) string { return url.PathEscape(provider) + "/" + url.PathEscape(id) }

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
	var box mailbox
	err := e.Update(saga.WithTenant(ctx, ""), func(tx *saga.Tx) (err error) {
		if box, _, err = mailboxes.Get(tx, address(provider, id)); err != nil || !verdict.overrules(box.Verdict) {
			return err
		}
		box.Verdict = verdict
		return mailboxes.Put(tx, address(provider, id), box)
	})
	if err != nil || box.Key.IsZero() {
		return err
	}
	return e.Update(saga.WithTenant(ctx, box.Tenant), func(tx *saga.Tx) error {
		f, doc, err := find(tx, box.Key)
		switch {
		case err != nil:
		case box.Verdict.overrules(doc.Verdict):
			err = cmp.Or(f.judge(doc, box.Verdict), f.save(doc))
		case doc.open() && doc.Nudges < maxNudges:
			doc.Nudges++
			err = f.save(doc)
		}
		return err
	})
}

// subscribe directs the events for these ids to a document of the context's
// tenant, and returns a verdict that has come already.
func subscribe(ctx context.Context, e *saga.Engine, provider string, key keys.Key, ids ...string) (verdict Verdict, err error) {
	own := mailbox{Tenant: saga.TenantFrom(ctx), Key: key}
	err = e.Update(saga.WithTenant(ctx, ""), func(tx *saga.Tx) error {
		verdict = Verdict{}
		for _, id := range ids {
			if id == "" || len(id) > maxID {
				continue
			}
			box, _, err := mailboxes.Get(tx, address(provider, id))
			if err == nil && (box.Tenant != own.Tenant || box.Key != own.Key) {
				if !box.Key.IsZero() {
					box.Verdict = Verdict{} // it was about the document that had the id before
				}
				box.Tenant, box.Key = own.Tenant, own.Key
				err = mailboxes.Put(tx, address(provider, id), box)
			}
			if err != nil {
				return err
			}
			if box.Verdict.overrules(verdict) {
				verdict = box.Verdict
			}
		}
		return nil
	})
	return verdict, err
}
