package providertest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/folio/folio/steps/providertest"
)

func asterPost(a *pt.Aster, apiKey, route, key, body string) answer {
	return post(a.URL+route, body, "Authorization", "Bearer "+apiKey, "X-Idempotency-Key", key)
}

func invoice(a *pt.Aster, key, body string) answer {
	return asterPost(a, "k", pt.AsterDocumentsRoute, key, body)
}

func assertError(t *testing.T, got answer, status int, code string) {
	t.Helper()
	assert.Equal(t, status, got.status)
	assert.Contains(t, got.body, `"`+code+`"`)
}

func TestAsterReplaysTheStoredAnswer(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{Now: frozenClock})
	const body = "{ \"total\": 9007199254740993 }\r\n"
	first, second := invoice(a, "pedido-1", body), invoice(a, "pedido-1", body)
	assert.Equal(t, []int{201, 201}, []int{first.status, second.status})
	assert.Equal(t, first.body, second.body)
	assert.Empty(t, first.header.Get("Idempotent-Replayed"))
	assert.Equal(t, "true", second.header.Get("Idempotent-Replayed"))
	assert.Equal(t, []pt.Document{{
		ID: "doc-1", Key: "pedido-1", Account: "default", Kind: pt.Invoice, Route: pt.AsterDocumentsRoute,
		Number: "1", Body: []byte(body), Status: pt.Accepted, At: frozenClock(),
	}}, a.Documents())

	assertError(t, invoice(a, "pedido-1", `{"total":2}`), 422, "idempotency_key_reused")
	assertError(t, asterPost(a, "k", pt.AsterCreditNoteRoute, "pedido-1", body), 422, "idempotency_key_reused")
	assert.Equal(t, first.body, invoice(a, "pedido-1", body).body)
}

func TestAsterStoresARefusal(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{Validate: refuse("bad")})
	assertError(t, invoice(a, "pedido-1", `["bad"]`), 422, "validation_failed")
	again := invoice(a, "pedido-1", `["bad"]`)
	assertError(t, again, 422, "validation_failed")
	assert.Equal(t, "true", again.header.Get("Idempotent-Replayed"))
	assertError(t, invoice(a, "pedido-2", `{`), 400, "invalid_json")
	assert.Empty(t, a.Documents())
	assert.Equal(t, 201, invoice(a, "pedido-1-v2", `["good"]`).status)
}

func TestAsterStoresNoServerError(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	a.Inject(pt.Fault{Crash: true})
	assert.Equal(t, 500, invoice(a, "pedido-1", `{"consecutive_number":1}`).status)
	assertError(t, invoice(a, "pedido-1", `{"consecutive_number":1}`), 409, "duplicate_consecutive")
	assert.Len(t, a.Documents(), 1)
}

func TestAsterLimitsKeysTo255Characters(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	assert.Equal(t, 201, invoice(a, strings.Repeat("ñ", 255), `{}`).status)
	assertError(t, invoice(a, strings.Repeat("a", 256), `{}`), 400, "invalid_idempotency_key")
}

func TestAsterIssuesEveryRequestWithoutAKey(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	assert.Equal(t, "1", invoice(a, "", `{}`).field("consecutive_number"))
	assert.Equal(t, "2", invoice(a, "", `{}`).field("consecutive_number"))
}

func TestAsterForgetsAKey24HoursAfterItsFirstUse(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{Now: frozenClock})
	invoice(a, "pedido-1", `{}`)
	a.Advance(24*time.Hour - time.Second)
	invoice(a, "pedido-1", `{}`)
	assert.Empty(t, a.Duplicates())
	a.Advance(time.Second)
	invoice(a, "pedido-1", `{}`)
	assert.Len(t, a.ByKey("pedido-1"), 2)
	assert.Equal(t, a.ByNumber("2"), a.Duplicates())
}

func TestAsterScopesKeysToTheUserAndNumbersToTheOrganisation(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{Keys: map[string]pt.AsterUser{
		"till": {"shop", "till"}, "till-rotated": {"shop", "till"}, "web": {"shop", "web"}, "cafe": {"cafe", "till"},
	}})
	as := func(apiKey string) answer {
		return asterPost(a, apiKey, pt.AsterDocumentsRoute, "pedido-1", `{"consecutive_number":1}`)
	}
	a.Revoke("till")
	for _, apiKey := range []string{"till", "stranger", ""} {
		assertError(t, as(apiKey), 401, "unauthorized")
	}
	a.Restore("till")
	assert.Equal(t, 201, as("till").status)
	assert.Equal(t, "true", as("till-rotated").header.Get("Idempotent-Replayed"))
	assertError(t, as("web"), 409, "duplicate_consecutive")
	assert.Equal(t, 201, as("cafe").status)
	assert.Len(t, a.Documents(), 2)
	assert.Empty(t, a.Duplicates())
}

func TestAsterAnswersInProgressWhileTheFirstRequestRuns(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	gate := pt.NewGate()
	a.Inject(pt.Fault{StallDuring: gate})
	first := async(func() answer { return invoice(a, "pedido-1", `{}`) })
	require.NoError(t, gate.Wait(patient(t)))
	assertError(t, invoice(a, "pedido-1", `{}`), 409, "idempotency_in_progress")
	assert.Empty(t, a.Documents())
	gate.Release()
	assert.Equal(t, 201, (<-first).status)
	assert.Equal(t, 201, invoice(a, "pedido-1", `{}`).status)
	assert.Len(t, a.Documents(), 1)
}

func TestAsterRefusesATakenNumber(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	a.Preload(pt.Document{Number: "87", Body: []byte(`{"sale":"other"}`)})
	a.Preload(pt.Document{Number: "1"})
	for i, number := range []string{`87`, `"87"`, `"00087"`} {
		assertError(t, invoice(a, fmt.Sprint("pedido-", i), `{"consecutive_number":`+number+`}`), 409, "duplicate_consecutive")
	}
	assertError(t, invoice(a, "", `{"consecutive_number":87}`), 409, "duplicate_consecutive")
	require.Len(t, a.ByNumber("87"), 1)
	assert.True(t, a.ByNumber("87")[0].Foreign)

	assert.Equal(t, "2", invoice(a, "own", `{"consecutive_number":null}`).field("consecutive_number"))
	assert.Equal(t, "10000001010000000087", invoice(a, "long", `{"consecutive_number":10000001010000000087}`).field("consecutive_number"))
	assert.Equal(t, 201, asterPost(a, "k", pt.AsterCreditNoteRoute, "devolucion-1", `{"consecutive_number":87}`).status)
	assert.Equal(t, 201, asterPost(a, "k", pt.AsterReceiverMessageRoute, "clave", `{"consecutive_number":87}`).status)
}

func TestAsterEnvelopes(t *testing.T) {
	const message = `"the API key is missing, unknown or revoked"`
	for envelope, want := range map[pt.Envelope]string{
		pt.NestedEnvelope:  `{"error":{"code":"unauthorized","message":` + message + `}}`,
		pt.FlatEnvelope:    `{"code":"unauthorized","message":` + message + `}`,
		pt.StringEnvelope:  `{"error":"unauthorized","message":` + message + `}`,
		pt.ListEnvelope:    `{"errors":[{"code":"unauthorized","detail":` + message + `}]}`,
		pt.ProblemEnvelope: `{"code":"unauthorized","status":401,"title":"Unauthorized","detail":` + message + `}`,
	} {
		a := start(t, pt.NewAster, pt.AsterConfig{Envelope: envelope})
		assert.JSONEq(t, want, post(a.URL+pt.AsterDocumentsRoute, `{}`).body)
	}
}

func TestAsterAnnulsOnceByAnyName(t *testing.T) {
	for _, id := range []string{"doc-1", "506123", "7", "pedido-1"} {
		a := start(t, pt.NewAster, pt.AsterConfig{})
		annul := func(key string) answer {
			return asterPost(a, "k", strings.Replace(pt.AsterAnnulRoute, "{id}", id, 1), key, "")
		}
		assertError(t, annul("early"), 404, "document_not_found")
		invoice(a, "pedido-1", `{"consecutive_number":7,"clave":"506123"}`)
		assert.Equal(t, []int{200, 200}, []int{annul("anular-7").status, annul("anular-7").status})
		assertError(t, annul("other"), 422, "not_annullable")

		documents := a.Documents()
		require.Len(t, documents, 2)
		assert.Equal(t, pt.Annulled, documents[0].Status)
		assert.Equal(t, pt.Annulment, documents[1].Kind)
		assert.Equal(t, "doc-1", documents[1].Target)
	}
}

func TestAsterLooksUpOnlyTheCallersDocuments(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	a.Preload(pt.Document{Account: "cafe", Key: "pedido-1", Number: "1"})
	invoice(a, "pedido-1", `{"a":1}`)
	for _, query := range []string{"?key=pedido-1", "?number=1"} {
		var found []struct{ Body []byte }
		require.NoError(t, json.Unmarshal([]byte(get(a.URL+pt.AsterLookupRoute+query, "k").body), &found))
		require.Len(t, found, 1)
		assert.Equal(t, `{"a":1}`, string(found[0].Body))
	}
	assert.Equal(t, "[]", get(a.URL+pt.AsterLookupRoute+"?number=2", "k").body)
	assert.Equal(t, 400, get(a.URL+pt.AsterLookupRoute, "k").status)
}

func TestAsterIssuesOnceUnderConcurrentRepeats(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 25 {
				assert.Equal(t, 201, invoice(a, fmt.Sprint("pedido-", i), `{}`).status)
				assert.Empty(t, a.Duplicates())
			}
		})
	}
	callers.Wait()
	assert.Len(t, a.Documents(), 25)
	assert.Len(t, a.Requests(), 200)
}
