package aster_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	rig "github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
)

const apiKey = "aster_test_s3cret"

func simulate(t *testing.T, config providertest.AsterConfig) *providertest.Aster {
	sim := rig.Must(providertest.NewAster(config))
	t.Cleanup(sim.Close)
	return sim
}

func connect(sim *providertest.Aster, config aster.Config) steps.Provider {
	if config.BaseURL = sim.URL; config.APIKey == "" {
		config.APIKey = apiKey
	}
	provider := rig.Must(aster.New(config))
	provider.Retry = rig.Quick
	return provider
}

func invoice(order, body string) steps.Request {
	return steps.Request{Kind: steps.KindInvoice, Key: keys.Order(order), Body: []byte(body), Attempt: 1}
}

func TestDocumentedCodesAreRecognisedInEveryEnvelope(t *testing.T) {
	for envelope := providertest.NestedEnvelope; envelope <= providertest.ProblemEnvelope; envelope++ {
		sim := simulate(t, providertest.AsterConfig{Envelope: envelope, Validate: func(d providertest.Document) error {
			if d.Number == "13" {
				return errors.New("la cédula no existe")
			}
			return nil
		}})
		provider := connect(sim, aster.Config{})
		send := func(order, number string) error {
			_, err := provider.Send(t.Context(), invoice(order, `{"consecutive_number":`+number+`}`))
			return err
		}

		gate, first := providertest.NewGate(), make(chan error)
		sim.Inject(providertest.Fault{StallDuring: gate})
		go func() { first <- send("1", "1") }()
		require.NoError(t, gate.Wait(rig.Context(t)))
		assert.Equal(t, "unknown idempotency_in_progress", rig.Outcome(send("1", "1")))
		gate.Release()
		require.NoError(t, <-first)

		assert.Equal(t, "duplicate idempotency_key_reused", rig.Outcome(send("1", "2")))
		assert.Equal(t, "duplicate duplicate_consecutive", rig.Outcome(send("2", "1")))
		refusal := send("3", "13")
		assert.Equal(t, "rejected validation_failed settles", rig.Outcome(refusal))
		assert.ErrorContains(t, refusal, "la cédula no existe")

		sim.Inject(providertest.Fault{Throttle: 7 * time.Second})
		var throttled *saga.Error
		require.ErrorAs(t, send("4", "4"), &throttled)
		assert.Equal(t, "later rate_limited", rig.Outcome(throttled))
		assert.Equal(t, 7*time.Second, throttled.After)

		sim.Revoke(apiKey)
		assert.Equal(t, "parked credentials_refused", rig.Outcome(send("4", "4")))
	}
}

func TestOnlyAstersOwnRepliesDecide(t *testing.T) {
	sim := simulate(t, providertest.AsterConfig{})
	provider := connect(sim, aster.Config{})
	request := invoice("1", "{}")
	request.Clave = "506-ours"
	for _, c := range []struct {
		reply providertest.Reply
		want  string
	}{
		{rig.Reply(202, "\uFEFF"+`{"data":{"id":7}}`), "ok"},
		{rig.Reply(201, `{"clave":"506-theirs"}`), "duplicate clave_mismatch"},
		{rig.Page(200), "unknown unrecognised_reply"},
		{rig.Reply(200, ""), "unknown unrecognised_reply"},
		{rig.Reply(200, "{}"), "unknown unrecognised_reply"},
		{rig.Reply(200, `{"id":`), "unknown unrecognised_reply"},
		{rig.Reply(200, `{"error":"maintenance"}`), "unknown unrecognised_reply"},
		{rig.Reply(200, `{"message":"Welcome"}`), "unknown unrecognised_reply"},
		{rig.Reply(201, `{"data":{"id":7,"status":"failed"}}`), "unknown unrecognised_reply"},
		{rig.Reply(422, `{"code":"key_error","message":"La llave de idempotencia ya se usó"}`), "duplicate idempotency_key_reused"},
		{rig.Page(409), "unknown unrecognised_reply"},
		{rig.Reply(409, `{"code":"locked"}`), "unknown unrecognised_reply"},
		{rig.Reply(409, `[{"a":{"b":"DUPLICATE_CONSECUTIVE"}}]`), "duplicate duplicate_consecutive"},
		{rig.Reply(422, `{"message":"no","errors":{"total":["required"]}}`), "rejected refused settles"},
		{rig.Reply(400, `{"code":"invalid_idempotency_key"}`), "rejected invalid_idempotency_key settles"},
		{rig.Reply(413, `{"code":"request_too_large"}`), "rejected request_too_large"},
		{rig.Reply(400, `{"message":"Bad Request"}`), "parked unrecognised_reply unknown"},
		{rig.Page(422), "parked unrecognised_reply unknown"},
		{rig.Page(413), "parked route_refused"},
		{rig.Page(404), "parked route_refused"},
		{rig.Reply(404, `{"code":"not_found"}`), "parked route_refused"},
		{rig.Reply(403, `{"code":"missing_scope"}`), "parked credentials_refused"},
		{rig.Page(408), "unknown unrecognised_reply"},
		{rig.Reply(500, `{"code":"internal_error"}`), "unknown server_error"},
	} {
		sim.Inject(providertest.Fault{Reply: c.reply})
		_, err := provider.Send(t.Context(), request)
		assert.Equal(t, c.want, rig.Outcome(err), c.reply)
	}
}

func TestTheReceiptHasWhatAsterAssignedAndMarksAReplay(t *testing.T) {
	sim := simulate(t, providertest.AsterConfig{})
	provider, request := connect(sim, aster.Config{}), invoice("1042", " {}\r\n")
	first := rig.Must(provider.Send(t.Context(), request))
	assert.Equal(t, steps.Receipt{ID: "doc-1", Number: "1", Reply: first.Reply}, first)
	assert.Equal(t, "pedido-1042", sim.Documents()[0].Key)
	assert.Equal(t, request.Body, sim.Documents()[0].Body)

	again := rig.Must(provider.Send(t.Context(), request))
	assert.True(t, again.Replayed && again.AlreadyHeld, "no attempt explains it")
	request.Unknown = true
	again = rig.Must(provider.Send(t.Context(), request))
	assert.True(t, again.Replayed && !again.AlreadyHeld)

	request.Tenant = "acme"
	assert.Equal(t, "doc-2", rig.Must(provider.Send(t.Context(), request)).ID)

	sim.Inject(providertest.Fault{Reply: rig.Reply(201, `{"data":{"id":9007199254740993}}`)})
	assert.Equal(t, "9007199254740993", rig.Must(provider.Send(t.Context(), request)).ID)

	request.Number = "1"
	sim.Inject(providertest.Fault{Reply: rig.Reply(201, `{"consecutive_number":777}`)})
	assert.Equal(t, "777", rig.Must(provider.Send(t.Context(), request)).Number, "the reply's own")
}

func TestOnlyConfiguredRoutesAreOffered(t *testing.T) {
	sim := simulate(t, providertest.AsterConfig{})
	bare := connect(sim, aster.Config{})
	assert.Equal(t, []steps.Kind{steps.KindInvoice}, bare.Kinds)
	assert.Nil(t, bare.Annul)

	provider := connect(sim, aster.Config{
		CreditNoteRoute: providertest.AsterCreditNoteRoute, ReceiverMessageRoute: providertest.AsterReceiverMessageRoute, AnnulRoute: providertest.AsterAnnulRoute,
		AnnulBody: func(r steps.Request) ([]byte, error) { return json.Marshal(map[string]string{"reason": r.Reason}) },
	})
	id := rig.Must(provider.Send(t.Context(), invoice("1042", "{}"))).ID
	rig.Must(provider.Send(t.Context(), steps.Request{Kind: steps.KindCreditNote, Key: keys.Return("1042", 1), Body: []byte("{}")}))
	rig.Must(provider.Send(t.Context(), steps.Request{Kind: steps.KindReceiverMessage, Key: keys.Supplier("506"), Body: []byte("{}")}))
	rig.Must(provider.Annul(t.Context(), steps.Request{Kind: steps.KindAnnulment, Key: keys.Annul("1"), Refers: steps.Reference{ID: id}, Reason: "error"}))

	var got []string
	for _, d := range sim.Documents() {
		got = append(got, strings.Join([]string{d.Key, string(d.Kind), string(d.Status), string(d.Body)}, " "))
	}
	assert.Equal(t, []string{
		"pedido-1042 invoice annulled {}", "devolucion-1042-1 credit-note accepted {}",
		"506 receiver-message accepted {}", `anular-1 annulment accepted {"reason":"error"}`,
	}, got)
}

func TestBadConfigurationNamesItsField(t *testing.T) {
	const base = "https://aster.example"
	for want, config := range map[string]aster.Config{
		"BaseURL is required": {APIKey: apiKey},
		"APIKey is required":  {BaseURL: base, APIKey: " \n"},
		"{uuid}":              {BaseURL: base, APIKey: apiKey, AnnulRoute: "/documents/{uuid}"},
		"credit-note route":   {BaseURL: base, APIKey: apiKey, CreditNoteRoute: base + "/notes"},
	} {
		_, err := aster.New(config)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzReply(f *testing.F) {
	f.Add(201, `{"id":"1","echo":"`+apiKey+`"}`)
	f.Add(409, `{"error":{"code":"duplicate_consecutive"}}`)
	f.Add(422, `{"errors":[{"code":"idempotency_key_reused"}]}`)
	f.Add(400, `{"error":"`+apiKey+`"}`)
	f.Add(200, `<html>`)
	f.Fuzz(func(t *testing.T, status int, body string) {
		provider := rig.Must(aster.New(aster.Config{BaseURL: "https://aster.example", APIKey: apiKey, Transport: rig.Canned{Reply: rig.Reply(status, body)}}))
		receipt, err := provider.Send(t.Context(), invoice("1", "{}"))
		isJSON := json.Valid([]byte(strings.TrimPrefix(body, "\uFEFF")))
		if err == nil {
			assert.True(t, status/100 == 2 && isJSON)
		}
		if errors.Is(err, saga.ErrRejected) {
			assert.True(t, isJSON)
			assert.Contains(t, []int{400, 413, 422}, status)
			assert.NotRegexp(t, "duplicate_consecutive|idempotency_key_reused|idempotency_in_progress", body)
		}
		assert.NotContains(t, string(rig.Must(json.Marshal([]any{receipt, err}))), apiKey)
	})
}
