package httpapi_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/httpapi"
	rig "github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
)

func draft(t *testing.T, config providertest.DraftAPIConfig) (*providertest.DraftAPI, *httpapi.Client) {
	sim := rig.Must(providertest.NewDraftAPI(config))
	t.Cleanup(sim.Close)
	return sim, rig.Must(httpapi.New(httpapi.Config{BaseURL: sim.URL, Token: secret}))
}

func TestStepsOfOneRunEachTakeEffectOnce(t *testing.T) {
	sim, client := draft(t, providertest.DraftAPIConfig{})
	step := func(name string) saga.Step[Payment, Charge] {
		s := rig.Must(httpapi.Step[Payment, Charge](name, Payment.Key, client, httpapi.Endpoint{Route: "/orders/{order}/charges", KeyLifetime: time.Hour}))
		s.Retry = rig.Quick
		return s
	}
	pay := saga.Define("pay", Payment.Key, func(r *saga.Run, p Payment) (Charge, error) {
		if _, err := step("hold").Call(r, p); err != nil {
			return Charge{}, err
		}
		return step("capture").Call(r, p)
	})
	engine := rig.Engine(t, saga.Config{}, pay)
	sim.Inject(providertest.Fault{LoseReply: true}, providertest.Fault{Reply: rig.Reply(500, "bad token "+secret)}, providertest.Fault{Reply: rig.Page(200)})

	payment := Payment{Order: `"ñ" \1`, Cents: 1}
	assert.Equal(t, Charge{ID: "doc-2"}, rig.Must(pay.Run(rig.Context(t), engine, payment)))
	assert.Equal(t, Charge{ID: "doc-4"}, rig.Must(pay.Run(saga.WithTenant(rig.Context(t), "acme"), engine, payment)))
	first := sim.Documents()[0]
	assert.Equal(t, `pedido-"%C3%B1" \1/hold`, first.Key)
	assert.Equal(t, `/orders/"ñ" \1/charges`, first.Route)
	assert.Len(t, sim.Requests(), 7)
	assert.NotContains(t, rig.Journal(t, engine, "pay", payment.Key()), "s3cret")
}

func TestAResultThatDoesNotFitParksAsUnknown(t *testing.T) {
	sim, client := draft(t, providertest.DraftAPIConfig{})
	step := rig.Must(httpapi.Step[Payment, []int]("charge", Payment.Key, client, httpapi.Endpoint{Route: "/", KeyLifetime: time.Hour}))
	pay := saga.Define("pay", Payment.Key, step.Call)
	_, err := pay.Run(rig.Context(t), rig.Engine(t, saga.Config{}, pay), Payment{Order: "1"})
	assert.Equal(t, "parked unrecognised_reply unknown", rig.Outcome(err))
	assert.Len(t, sim.Requests(), 1)
}

func TestDraftReplies(t *testing.T) {
	sim, client := draft(t, providertest.DraftAPIConfig{BareKeys: true})
	provider := rig.Must(httpapi.Provider("acme", client, httpapi.Endpoint{
		Route: "PUT /{kind}/{shop}", KeyLifetime: time.Hour, BareKey: true,
		Outcome: func(r *httpapi.Reply) error {
			if r.Status == 402 {
				return r.Rejection()
			}
			return nil
		},
	}))
	request := steps.Request{Kind: steps.KindInvoice, Key: keys.Order("1"), Body: []byte("{}")}
	require.ErrorContains(t, provider.Check(request), "{shop}")
	request.Params = map[string]string{"shop": "north"}
	assert.Equal(t, "doc-1", rig.Must(provider.Send(t.Context(), request)).ID)
	assert.Equal(t, "/invoice/north", sim.Requests()[0].Route)
	assert.Equal(t, "pedido-1", sim.Requests()[0].Header.Get("Idempotency-Key"))

	request.Body = []byte("[]")
	_, err := provider.Send(t.Context(), request)
	assert.Equal(t, "duplicate idempotency_key_reused", rig.Outcome(err))

	for _, c := range []struct {
		reply providertest.Reply
		want  string
	}{
		{rig.Reply(204, ""), "ok"},
		{rig.Reply(200, ""), "unknown unrecognised_reply"},
		{rig.Reply(200, `{"error":"down"}`), "unknown unrecognised_reply"},
		{rig.Reply(409, `{"title":"busy"}`), "unknown idempotency_in_progress"},
		{rig.Reply(400, `{"code":"bad_total"}`), "rejected bad_total"},
		{rig.Reply(402, `{"error":{"code":"card_declined"}}`), "rejected card_declined"},
		{rig.Reply(401, `{"code":"who"}`), "parked credentials_refused"},
		{rig.Page(400), "parked unrecognised_reply unknown"},
		{rig.Page(422), "parked unrecognised_reply unknown"},
	} {
		sim.Inject(providertest.Fault{Reply: c.reply})
		_, err := provider.Send(t.Context(), request)
		assert.Equal(t, c.want, rig.Outcome(err), c.reply)
	}
}

func TestAnEndpointNeedsARouteAndAKeyLifetime(t *testing.T) {
	_, client := draft(t, providertest.DraftAPIConfig{})
	_, noLifetime := httpapi.Provider("acme", client, httpapi.Endpoint{Route: "/"})
	_, noRoute := httpapi.Step[Payment, Charge]("charge", Payment.Key, client, httpapi.Endpoint{KeyLifetime: time.Hour})
	assert.Regexp(t, "KeyLifetime is required\n.*Route", errors.Join(noLifetime, noRoute))
}
