package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

// checkEndpoint looks at where a document that arrived went. One that is still
// in doubt is the engine's business: it parks rather than go anywhere else.
func (s *sender) checkEndpoint(ctx context.Context, doc *steps.Entry) error {
	if doc.SentAt.IsZero() {
		return nil
	}
	report, err := s.engine.Inspect(ctx, s.issue.Name(), doc.Key)
	if err != nil {
		return err
	}
	went := endpointOf(report)
	if went == "" || went == s.provider.endpoint() {
		return nil
	}
	if party := strings.TrimSpace(s.party); party != "" && !strings.HasSuffix(went, " "+party) {
		return refuse(conflict, "the key was sent for another party: %s", went)
	}
	s.noteOnce(went, "%s went to %s, and not to this URL; it and any like it are not sent again", doc.Key, went)
	return nil
}

// boundHere reports whether a run's last attempt was made at this endpoint, or
// before its first, whether it was started for it.
func (s *sender) boundHere(ctx context.Context, key keys.Key) bool {
	report, err := s.engine.Inspect(ctx, s.issue.Name(), key)
	if err != nil {
		return false
	}
	if went := endpointOf(report); went != "" {
		return went == s.provider.endpoint()
	}
	return slices.Contains(report.Labels, labelEndpoint+"="+digest(s.provider.endpoint(), nil))
}

// endpointOf is empty for a run that has made no attempt, or has been pruned.
func endpointOf(report *saga.Report) string {
	var to steps.Destination
	for _, step := range report.Steps {
		if step.Name == "submit" {
			_ = json.Unmarshal([]byte(step.Destination), &to)
		}
	}
	return to.Endpoint
}
