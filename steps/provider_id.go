package steps

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// providerID maps a provider's id to its document, and holds a verdict that was
// reported before the upload's reply named the id.
type providerID struct {
	Tenant  string   `json:"tenant,omitzero"`
	Key     keys.Key `json:"key,omitzero"`
	Verdict Verdict  `json:"verdict,omitzero"`
	// Others are further documents to which the provider gave the same id.
	Others []idOwner `json:"others,omitzero"`
}

type idOwner struct {
	Tenant string   `json:"tenant,omitzero"`
	Key    keys.Key `json:"key"`
}

const (
	maxIDOwners      = 1000
	usedProvidersKey = "all"
)

// Both tables are in the default tenant, since an event names none.
var (
	providerIDs = saga.Table[providerID]{Name: "steps.mailboxes"}
	// usedProviders has one record: the names of the providers that have been sent
	// to, and how.
	usedProviders = saga.Table[map[string]providerUse]{Name: "steps.providers"}
)

// providerUse says how documents have been sent to a provider. Only those that
// are sent with Webhook set register their ids.
type providerUse struct {
	WithWebhook    bool `json:"with_webhook,omitzero"`
	WithoutWebhook bool `json:"without_webhook,omitzero"`
}

func providerIDKey(provider, id string) string {
	return url.PathEscape(provider) + "/" + url.PathEscape(id)
}

// tenantIDKey names the record of a verdict that was reported in a tenant which
// had no document with the id. Its Key is the document that has since claimed it.
func tenantIDKey(provider, id, tenant string) string {
	return providerIDKey(provider, id) + "/" + url.PathEscape(tenant)
}

func validID(id string) bool { return id != "" && len(id) <= maxID }

func (p *providerID) owners() []idOwner {
	if p.Key.IsZero() {
		return nil
	}
	return append([]idOwner{{p.Tenant, p.Key}}, p.Others...)
}

// ownersIn returns the owners that a tenant may report on. The default tenant
// cannot be told from a context that names none, so it has them all.
func (p *providerID) ownersIn(tenant string) []idOwner {
	return slices.DeleteFunc(p.owners(), func(o idOwner) bool { return tenant != "" && o.Tenant != tenant })
}

// add lists a document under the id, in place of an earlier revision of it, and
// reports whether that is a change.
func (p *providerID) add(o idOwner) bool {
	owners := p.owners()
	if len(owners) > 0 {
		if slices.Contains(owners, o) {
			return false
		}
		p.Verdict = Verdict{} // it was about the document that had the id before
	}
	switch i := slices.IndexFunc(owners, func(old idOwner) bool { return old.Tenant == o.Tenant && old.Key.Base() == o.Key.Base() }); {
	case i < 0 && len(owners) < maxIDOwners:
		owners = append(owners, o)
	case i >= 0 && owners[i].Key.Version() < o.Key.Version():
		owners[i] = o
	default:
		return false
	}
	p.Tenant, p.Key, p.Others = owners[0].Tenant, owners[0].Key, owners[1:]
	return true
}

// keepVerdict stores a verdict under an id, if one document has the id or may
// yet register it. For an id that the context's tenant lacks, use says how the
// provider is used. The Verdict of known is the one that is kept.
func keepVerdict(ctx context.Context, e *saga.Engine, provider, id string, verdict Verdict) (known providerID, use providerUse, err error) {
	tenant := saga.TenantFrom(ctx)
	err = e.Update(saga.WithTenant(ctx, ""), func(tx *saga.Tx) (err error) {
		name := providerIDKey(provider, id)
		if known, _, err = providerIDs.Get(tx, name); err != nil || !verdict.given() {
			return err
		}
		record, keep := known, len(known.Others) == 0
		if len(known.ownersIn(tenant)) == 0 {
			var used map[string]providerUse
			used, _, err = usedProviders.Get(tx, usedProvidersKey)
			use = used[provider]
			use.WithWebhook = use.WithWebhook || len(used) == 0 // the first document may be sent so
			keep = use.WithWebhook
			if err == nil && tenant != "" {
				name = tenantIDKey(provider, id, tenant)
				record, _, err = providerIDs.Get(tx, name)
			}
		}
		if known.Verdict = record.Verdict; err != nil || !keep || !verdict.overrules(record.Verdict) {
			return err
		}
		known.Verdict, record.Verdict = verdict, verdict
		return providerIDs.Put(tx, name, record)
	})
	return known, use, err
}

// claimVerdict returns the verdict that was kept under an id for own's tenant,
// unless another of its documents had the id first.
func claimVerdict(tx *saga.Tx, provider, id string, own idOwner) (Verdict, error) {
	if own.Tenant == "" {
		return Verdict{}, nil
	}
	name := tenantIDKey(provider, id, own.Tenant)
	kept, found, err := providerIDs.Get(tx, name)
	if found && kept.Key.IsZero() {
		kept.Key = own.Key
		err = providerIDs.Put(tx, name, kept)
	}
	if kept.Key != own.Key {
		return Verdict{}, err
	}
	return kept.Verdict, err
}

// registerProvider tells Report whether a verdict for an unknown id of this
// provider will ever be collected.
func (s sender) registerProvider(ctx context.Context, call *saga.Call) error {
	if _, done := s.registered.get(call, s.Name); done || s.step == stepAnnulCall {
		return nil
	}
	err := call.Engine().Update(saga.WithTenant(ctx, ""), func(tx *saga.Tx) error {
		used, _, err := usedProviders.Get(tx, usedProvidersKey)
		old := used[s.Name]
		use := providerUse{old.WithWebhook || s.Webhook, old.WithoutWebhook || !s.Webhook}
		if err != nil || use == old {
			return err
		}
		updated := map[string]providerUse{}
		maps.Copy(updated, used)
		updated[s.Name] = use
		return usedProviders.Put(tx, usedProvidersKey, updated)
	})
	if err == nil {
		s.registered.put(call, s.Name, true)
	}
	return err
}

// registerIDs directs the events for these ids to a document of the context's
// tenant, and returns a verdict that has come already.
func registerIDs(ctx context.Context, e *saga.Engine, provider string, key keys.Key, ids ...string) (verdict Verdict, err error) {
	own := idOwner{saga.TenantFrom(ctx), key}
	err = e.Update(saga.WithTenant(ctx, ""), func(tx *saga.Tx) error {
		verdict = Verdict{}
		for _, id := range ids {
			if !validID(id) {
				continue
			}
			known, _, err := providerIDs.Get(tx, providerIDKey(provider, id))
			if err == nil && known.add(own) {
				err = providerIDs.Put(tx, providerIDKey(provider, id), known)
			}
			if err != nil {
				return err
			}
			if known.owners()[0] == own && known.Verdict.overrules(verdict) {
				verdict = known.Verdict
			}
			kept, err := claimVerdict(tx, provider, id, own)
			if err != nil {
				return err
			}
			if kept.overrules(verdict) {
				verdict = kept
			}
		}
		return nil
	})
	return verdict, err
}
