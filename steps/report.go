package steps

import (
	"context"
	"errors"

	"github.com/folio/folio/saga"
)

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
	return errors.New("steps: Report is not built yet")
}
