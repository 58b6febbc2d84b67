package main

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/sagatest"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/providertest"
)

func TestCheckoutSurvivesFaults(t *testing.T) {
	err := sagatest.Check(t.Context(), func() sagatest.Case[Order, string] {
		shop := &shop{}
		simulator, err := providertest.NewAster(providertest.AsterConfig{})
		require.NoError(t, err)
		provider, err := aster.New(aster.Config{BaseURL: simulator.URL, APIKey: "test"})
		require.NoError(t, err)

		return sagatest.Case[Order, string]{
			Saga:    newCheckout(shop, provider),
			Input:   orders[0],
			Effects: func() []sagatest.Effect { return effects(shop, simulator) },
			Verify: func(run *saga.Report) error {
				if undone := run.State == saga.Rejected || run.State == saga.Cancelled; undone && len(simulator.Documents()) > 0 {
					return errors.New("an order was undone, and its invoice stands")
				}
				return nil
			},
			Advance: simulator.Advance,
			Close:   simulator.Close,
		}
	})
	require.NoError(t, err)
}

// effects lists what the fakes did, each under the step that asks for it.
func effects(shop *shop, simulator *providertest.Aster) (all []sagatest.Effect) {
	step := map[string]string{"reserved": "reserve-stock", "released": "reserve-stock", "charged": "charge", "refunded": "charge", "mailed": "email"}
	for _, did := range shop.history() {
		all = append(all, sagatest.Effect{Step: step[did.verb], Key: did.key, Undo: did.verb == "released" || did.verb == "refunded"})
	}
	for _, doc := range simulator.Documents() {
		all = append(all, sagatest.Effect{Step: "submit", Key: doc.Key})
	}
	return all
}
