package httpapi_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/httpapi"
	rig "github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

// answering returns a client of an API that gives one reply to every write.
func answering(t *testing.T, e *httpapi.Endpoint, reply providertest.Reply) *httpapi.Client {
	sim, client := draft(t, providertest.DraftAPIConfig{})
	sim.SetFaults(func(providertest.Request) providertest.Fault { return providertest.Fault{Reply: reply} })
	e.Route, e.KeyLifetime = "/", time.Hour
	return client
}

func sendDocument(t *testing.T, e httpapi.Endpoint, reply providertest.Reply) (steps.Receipt, error) {
	client := answering(t, &e, reply)
	return rig.Must(httpapi.Provider("acme", client, e)).Send(t.Context(), steps.Request{Key: keys.Order("1"), Number: "1", Body: []byte("{}")})
}

// runStep makes a single attempt, so an unknown outcome parks.
func runStep[Out any](t *testing.T, e httpapi.Endpoint, reply providertest.Reply) (Out, error) {
	client := answering(t, &e, reply)
	step := rig.Must(httpapi.Step[Payment, Out]("charge", Payment.Key, client, e))
	step.Retry.Attempts = 1
	pay := saga.Define("pay", Payment.Key, step.Call)
	return pay.Run(rig.Context(t), rig.Engine(t, saga.Config{}, pay), Payment{Order: "1"})
}

func assertUndecided(t *testing.T, reply providertest.Reply) {
	_, err := sendDocument(t, httpapi.Endpoint{}, reply)
	assert.Equal(t, "unknown unrecognised_reply", rig.Outcome(err), reply)
	_, err = runStep[Charge](t, httpapi.Endpoint{}, reply)
	assert.Regexp(t, "^parked .* unknown$", rig.Outcome(err), reply)
	_, err = runStep[struct{}](t, httpapi.Endpoint{}, reply)
	assert.Regexp(t, "^parked .* unknown$", rig.Outcome(err), reply)
}

func TestA2xxThatReportsAFailureIsNoSuccess(t *testing.T) {
	for _, body := range []string{
		`{"id":"1","success":false}`, `{"id":"1","Success":"False"}`, `{"id":"1","ok":0}`, `{"id":"1","isSuccess":false}`,
		`{"id":"1","status":"FAILED"}`, `{"id":"1","state":"declined"}`, `{"id":"1","result":"validation_error"}`, `{"id":"1","estado":"rechazado"}`,
		`{"id":"1","statusCode":500}`, `{"id":"1","code":"404"}`, `{"id":"1","errorCode":17}`, `{"id":"1","error_message":"no"}`, `{"id":"1","hasErrors":true}`,
		`{"data":{"id":"1","status":"rejected"}}`, `{"id":"1","response":{"result":{"errors":["no"]}}}`, `[{"id":"1","error":"no"}]`,
		`{"id":"1","status":"not_accepted"}`, `{"id":"1","accepted":false}`, `{"id":"r","invoice":{"id":"1","status":"failed"}}`, `{"message":"Invalid customer"}`,
	} {
		assertUndecided(t, rig.Reply(200, body))
		assertUndecided(t, rig.Reply(201, body))
	}
	assertUndecided(t, rig.Reply(200, `{"id":"1","title":"Out of credit"}`, "Content-Type", "application/problem+json"))
	_, err := sendDocument(t, httpapi.Endpoint{}, rig.Reply(200, `{"success":false,"message":"the account is closed"}`))
	assert.ErrorContains(t, err, "the account is closed")
}

func TestACancelledDocumentIsNotSent(t *testing.T) {
	cancelled := rig.Reply(200, `{"id":"1","status":"canceled"}`)
	_, err := sendDocument(t, httpapi.Endpoint{}, cancelled)
	assert.Equal(t, "unknown unrecognised_reply", rig.Outcome(err))
	_, err = runStep[struct{}](t, httpapi.Endpoint{}, cancelled)
	assert.NoError(t, err, "a step may have asked for that")
}

func TestAPrivateStepSendsAKeyOfItsRunsOwn(t *testing.T) {
	var sent []string
	client := serve(t, httpapi.Config{}, func(w http.ResponseWriter, r *http.Request) {
		sent = append(sent, r.Header.Get("Idempotency-Key"))
		w.WriteHeader(http.StatusNoContent)
	})
	instalment := rig.Must(httpapi.Step[string, struct{}]("charge", func(string) keys.Key { return keys.Custom("cuota-1") },
		client, httpapi.Endpoint{Route: "/charges", KeyLifetime: time.Hour}))
	instalment.Private = true
	s := saga.Define("plan", keys.Order, instalment.Call)
	engine := rig.Must(saga.New(saga.Config{Store: memory.New()}, s))
	rig.Must(s.Run(t.Context(), engine, "1"))
	rig.Must(s.Run(t.Context(), engine, "2"))
	assert.Len(t, slices.Compact(sent), 2)
}

func TestSomebodyElses200IsNoSuccess(t *testing.T) {
	for _, body := range []string{
		"", "OK", "{}", "[]", "null", "false", `"maintenance"`, `{"message":"Welcome"}`, `{"status":"UP"}`,
		`{"name":"gateway","version":"1.2"}`, `{"login_url":"/sso","request_id":"r-1"}`,
	} {
		assertUndecided(t, rig.Reply(200, body))
	}
	assertUndecided(t, rig.Page(201))
	assertUndecided(t, rig.Reply(203, ""))
}

func TestTheUsualSuccessesAreRecognised(t *testing.T) {
	for _, reply := range []providertest.Reply{
		rig.Reply(200, `{"id":7,"error":null,"errors":[ ],"errorCode":"00"}`), rig.Reply(200, `{"success":true}`), rig.Reply(200, `{"status":"Queued"}`),
		rig.Reply(200, `{"data":{"invoiceId":"a"}}`), rig.Reply(200, `[{"uuid":"a"}]`), rig.Reply(200, `{"id":"a","lines":[{"status":"failed"}]}`),
		rig.Reply(201, `{"folio":"a"}`), rig.Reply(202, ""), rig.Reply(204, ""),
	} {
		_, err := sendDocument(t, httpapi.Endpoint{}, reply)
		assert.NoError(t, err, reply)
		_, err = runStep[struct{}](t, httpapi.Endpoint{}, reply)
		assert.NoError(t, err, reply)
	}
}

func TestAStepsResultIsItsOwnEvidence(t *testing.T) {
	type account struct{ Balance int }
	assert.Equal(t, []int{1}, rig.Must(runStep[[]int](t, httpapi.Endpoint{}, rig.Reply(200, "[1]"))))
	assert.Zero(t, rig.Must(runStep[account](t, httpapi.Endpoint{}, rig.Reply(200, `{"balance":0,"currency":"EUR"}`))))
	_, err := runStep[*account](t, httpapi.Endpoint{}, rig.Reply(201, `{"id":"1"}`))
	assert.ErrorContains(t, err, "none of the result's fields")
}

func TestAnEndpointCanSayWhatItsSuccessIs(t *testing.T) {
	e := httpapi.Endpoint{Succeeded: func(r *httpapi.Reply) bool { return r.Object().Text("charge") != "" }}
	result := rig.Must(runStep[map[string]string](t, e, rig.Reply(200, `{"charge":"c-1","status":"declined"}`)))
	assert.Equal(t, "declined", result["status"])
	_, err := sendDocument(t, e, rig.Reply(201, `{"id":"1"}`))
	assert.Equal(t, "unknown unrecognised_reply", rig.Outcome(err))
}

func TestARefusalAboutTheKeyIsADuplicate(t *testing.T) {
	rejectAll := func(r *httpapi.Reply) error { return r.Err(saga.KindRejected, "invalid", "") }
	for _, c := range []struct {
		httpapi.Endpoint
		reply providertest.Reply
	}{
		{reply: rig.Reply(400, `{"code":"IdempotentParameterMismatch"}`)},
		{reply: rig.Reply(400, `{"errors":[{"code":"IDEMPOTENCY_KEY_REUSED"}]}`)},
		{reply: rig.Reply(400, `{"errors":{"idempotency_key":["is taken"]}}`)},
		{reply: rig.Reply(400, `{"message":"This key has already been used."}`)},
		{reply: rig.Reply(400, `{"error":"duplicate_request"}`)},
		{reply: rig.Reply(400, `{"code":"already_exists"}`)},
		{reply: rig.Reply(400, `{"error":"already processed"}`)},
		{reply: rig.Reply(400, `{"mensaje":"La llave ya fue utilizada"}`)},
		{reply: rig.Reply(400, "Idempotency-Key was seen with another body")},
		{reply: rig.Reply(403, `{"message":"idempotency key belongs to another request"}`)},
		{reply: rig.Reply(409, `{"message":"the key was sent with a different payload"}`)},
		{reply: rig.Reply(412, `{"title":"Idempotency-Key is used"}`)},
		{reply: rig.Reply(413, `{"title":"Idempotency-Key is used"}`)},
		{reply: rig.Reply(200, `{"success":false,"message":"duplicate request"}`)},
		{httpapi.Endpoint{KeyHeader: "X-Operation-Id"}, rig.Reply(400, `{"message":"operation_id is spent"}`)},
		{httpapi.Endpoint{Outcome: rejectAll}, rig.Reply(422, `{"title":"Idempotency-Key is used"}`)},
	} {
		_, err := sendDocument(t, c.Endpoint, c.reply)
		assert.Equal(t, "duplicate idempotency_key_reused", rig.Outcome(err), c.reply)
		_, err = runStep[Charge](t, c.Endpoint, c.reply)
		assert.Regexp(t, "^parked .* unknown$", rig.Outcome(err), c.reply)
	}
	for _, body := range []string{
		`{"code":"bad_total","idempotency_key":"pedido-1"}`, `{"error":{"type":"invalid_request_error","message":"the coupon was already used"}}`,
	} {
		_, err := sendDocument(t, httpapi.Endpoint{}, rig.Reply(400, body))
		assert.ErrorIs(t, err, saga.ErrRejected, body)
	}
}

func TestTheReceiptHasTheRepliesOwnNumberAndClave(t *testing.T) {
	body := `{"data":{"id":"a","number":777,"clave":"506"}}`
	assert.Equal(t, steps.Receipt{ID: "a", Number: "777", Clave: "506", Reply: body}, rig.Must(sendDocument(t, httpapi.Endpoint{}, rig.Reply(201, body))))
}
