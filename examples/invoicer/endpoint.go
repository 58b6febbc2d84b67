package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

// checkEndpoint refuses to report another endpoint's answer as this one's. A
// document that is still in doubt is the engine's business: it parks rather
// than go anywhere else.
func (s *sender) checkEndpoint(doc *steps.Entry) error {
	answered := !doc.SentAt.IsZero() || doc.Status == steps.Rejected
	if !answered || doc.Endpoint == "" || doc.Endpoint == s.provider.endpoint() {
		return nil
	}
	if party := strings.TrimSpace(s.party); party != "" && !strings.HasSuffix(doc.Endpoint, " "+party) {
		return refuse(conflict, "the key was sent for another party: %s", doc.Endpoint)
	}
	return refuse(conflict, "the key went to another URL, where it is %s: %s", doc.Status, doc.Endpoint)
}

// boundHere reports whether a run's last attempt was made at this endpoint, or
// before its first, whether it was started for it.
func (s *sender) boundHere(ctx context.Context, key keys.Key) bool {
	entry, err := s.ledger.Get(ctx, key)
	if entry.Endpoint != "" || err != nil && !errors.Is(err, saga.ErrNotFound) {
		return entry.Endpoint == s.provider.endpoint()
	}
	report, err := s.engine.Inspect(ctx, s.issue.Name(), key)
	return err == nil && slices.Contains(report.Labels, labelEndpoint+"="+digest(s.provider.endpoint(), nil))
}
