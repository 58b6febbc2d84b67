package providertest_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/folio/folio/steps/providertest"
)

const (
	ubl = "\ufeff<?xml version=\"1.0\"?>\r\n" +
		`<Invoice xmlns:cbc="c"><Extension><cbc:ID>no</cbc:ID></Extension><cbc:ID>41</cbc:ID></Invoice>`
	party         = "/api/v1/0106%3A123"
	eConnectGrant = "grant_type=client_credentials&client_id=id&client_secret=secret&scope=openid+ap"
)

func eConnectToken(e *pt.EConnect) string {
	return post(e.TokenURL, eConnectGrant).text("access_token")
}

func uploadTo(e *pt.EConnect, route, id, contentType, body string) answer {
	return post(e.URL+route, body, "Authorization", "Bearer "+eConnectToken(e), "Content-Type", contentType, "X-EConnect-DocumentId", id)
}

func upload(e *pt.EConnect, id, body string) answer {
	return uploadTo(e, party+"/salesInvoice/send", id, "application/xml", body)
}

func form(part, content string) (contentType, body string) {
	var b strings.Builder
	w := multipart.NewWriter(&b)
	_ = w.WriteField("metaAttributes", "{}")
	file, _ := w.CreateFormFile(part, "invoice.xml")
	fmt.Fprint(file, content)
	_ = w.Close()
	return w.FormDataContentType(), b.String()
}

func TestEConnectTokens(t *testing.T) {
	e := start(t, pt.NewEConnect, pt.EConnectConfig{Clients: map[string]string{"id": "secret"}, BadTokenStatus: 403})
	granted := post(e.TokenURL, eConnectGrant)
	assert.Equal(t, []any{3600.0, "Bearer"}, []any{granted.field("expires_in"), granted.field("token_type")})
	for wrong, code := range map[string]string{"=secret": "invalid_client", "=client_": "unsupported_grant_type", "+ap": "invalid_scope"} {
		assertError(t, post(e.TokenURL, strings.Replace(eConnectGrant, wrong, wrong+"x", 1)), 400, code)
	}
	upload(e, "DOC001", ubl)
	status := e.URL + party + "/salesInvoice/DOC001/status"
	for _, spoil := range []func(){func() { e.Advance(time.Hour) }, e.RevokeTokens, func() { e.Revoke("id") }} {
		token := eConnectToken(e)
		assert.Equal(t, 200, get(status, token).status)
		spoil()
		assertError(t, get(status, token), 403, "API403")
	}
	assertError(t, post(e.TokenURL, eConnectGrant), 400, "invalid_client")
}

func TestEConnectTakesADocumentIDOnceOnEveryRoute(t *testing.T) {
	e := start(t, pt.NewEConnect, pt.EConnectConfig{})
	const beta, response = "/api/v1-beta/0106:123", `{"status":"AP"}`
	for i, route := range []string{
		party + "/salesInvoice/send", party + "/salesInvoice/recognize", party + "/purchaseInvoice/recognize",
		party + "/purchaseOrder/send", beta + "/generic/send", beta + "/generic/receive",
		party + "/purchaseInvoice/in1/response", party + "/purchaseOrder/in1/cancel", party + "/salesOrder/in1/response",
	} {
		id, want := fmt.Sprint("DOC-00", i), ubl
		contentType, body := form("file", ubl)
		if strings.Contains(route, "in1") {
			contentType, body, want = "application/json", response, response
		}
		assert.Equal(t, id, uploadTo(e, route, id, contentType, body).field("id"), route)
		assertError(t, uploadTo(e, route, id, contentType, body), 409, "API409")
		require.Len(t, e.ByKey(id), 1)
		assert.Equal(t, want, string(e.ByKey(id)[0].Body))
	}
}

func TestEConnectRecordsRawXML(t *testing.T) {
	e := start(t, pt.NewEConnect, pt.EConnectConfig{})
	assert.Equal(t, 200, upload(e, "DOC001", ubl).status)
	assert.Equal(t, 409, upload(e, "DOC001", "<Other/>").status)
	assert.Equal(t, 200, uploadTo(e, "/api/v1/other/salesInvoice/send", "DOC001", "text/xml; charset=utf-8", "<CreditNote/>").status)
	upload(e, "", ubl)
	upload(e, "", ubl)

	documents := e.Documents()
	require.Len(t, documents, 4)
	first := documents[0]
	assert.Equal(t, []any{ubl, "0106:123", "41", pt.Invoice}, []any{string(first.Body), first.Account, first.Number, first.Kind})
	assert.Equal(t, pt.CreditNote, documents[1].Kind)
	assert.NotEqual(t, documents[2].ID, documents[3].ID)
}

func TestEConnectRefusalsLeaveTheIDFree(t *testing.T) {
	e := start(t, pt.NewEConnect, pt.EConnectConfig{Now: frozenClock, Validate: refuse("bad")})
	for _, id := range []string{"abcde", "abc@def", "abc_def"} {
		assertError(t, upload(e, id, ubl), 400, "API400")
	}
	contentType, body := form("document", ubl)
	assert.Equal(t, 400, uploadTo(e, party+"/salesInvoice/send", "DOC001", contentType, body).status)
	assert.Equal(t, 400, uploadTo(e, party+"/salesInvoice/send", "DOC001", "text/plain", ubl).status)
	assert.Equal(t, 400, upload(e, "DOC001", "").status)
	for _, response := range []string{`{`, `{"status":"XX"}`, `{"status":"RE"}`} {
		assert.Equal(t, 400, uploadTo(e, party+"/purchaseInvoice/in1/response", "DOC001", "application/json", response).status)
	}
	refused := upload(e, "DOC001", "<bad/>")
	assert.Equal(t, "cédula <inválida>", refused.field("message"))
	assert.Equal(t, "2026-03-08T15:00:00.0000000+00:00", refused.field("dateTime"))
	assert.NotEmpty(t, refused.field("requestId"))
	assert.NotEmpty(t, refused.field("helpLink"))

	assert.Equal(t, 200, uploadTo(e, party+"/purchaseInvoice/in1/response", "DOC001", "application/json", `{"status":"RE","reasons":{"PRI":"x"}}`).status)
	require.Len(t, e.Documents(), 1)
	assert.Equal(t, "in1", e.Documents()[0].Target)
}

func TestEConnectAnswers500Over24MB(t *testing.T) {
	e := start(t, pt.NewEConnect, pt.EConnectConfig{})
	full := "<>" + strings.Repeat("x", 24_000_000-2) // not XML, so that nothing parses it
	assertError(t, upload(e, "DOC001", full+"x"), 500, "API500")
	assert.Equal(t, 200, upload(e, "DOC001", full).status)
}

func TestEConnectSignsAndRetriesAWebhookForEachVerdict(t *testing.T) {
	url, next := inbox(t, 1)
	e := start(t, pt.NewEConnect, pt.EConnectConfig{Verdict: refuse("bad"), OwnIDs: true})
	e.SetWebhook(url, "secret")
	for key, tc := range map[string]struct{ body, topic, status string }{
		"DOC001": {ubl, pt.InvoiceSent, "Delivered"}, "DOC002": {"<bad/>", pt.InvoiceSentError, "Failed"},
	} {
		id := upload(e, key, tc.body).text("id")
		assert.NotEqual(t, key, id)
		hook := next()
		assert.Equal(t, []any{tc.topic, id, "0106:123"}, []any{hook.field("topic"), hook.field("documentId"), hook.field("partyId")})
		mac := hmac.New(sha256.New, []byte("secret"))
		mac.Write([]byte(hook.body))
		assert.Equal(t, fmt.Sprintf("sha256=%x", mac.Sum(nil)), hook.header.Get("X-EConnect-Signature"))

		var history []struct{ Name string }
		require.NoError(t, json.Unmarshal([]byte(get(e.URL+party+"/salesInvoice/"+id+"/status", eConnectToken(e)).body), &history))
		assert.Equal(t, []struct{ Name string }{{"Pending"}, {tc.status}}, history)
	}
	assertError(t, get(e.URL+party+"/salesInvoice/nothing/status", eConnectToken(e)), 404, "API404")
}

func TestEConnectNotifiesEarlyTwiceAndOutOfOrder(t *testing.T) {
	url, next := inbox(t, 0)
	e := start(t, pt.NewEConnect, pt.EConnectConfig{HoldVerdicts: true})
	_, err := e.Notify(t.Context(), pt.Event{})
	require.ErrorContains(t, err, "SetWebhook")
	e.SetWebhook("/no-host", "secret")
	_, err = e.Notify(t.Context(), pt.Event{})
	require.ErrorContains(t, err, "not a loopback URL")

	e.SetWebhook(url, "secret")
	gate := pt.NewGate()
	e.Inject(pt.Fault{StallAfter: gate})
	reply := async(func() answer { return upload(e, "DOC001", ubl) })
	require.NoError(t, gate.Wait(patient(t)))
	assert.Equal(t, pt.Received, e.Documents()[0].Status)
	for _, topic := range []string{pt.InvoiceSent, pt.InvoiceSent, pt.InvoiceSentRetry, pt.InvoiceSentError} {
		status, err := e.Notify(t.Context(), pt.Event{Topic: topic, DocumentID: "DOC001", SentOn: frozenClock()})
		require.NoError(t, err)
		assert.Equal(t, 200, status)
		hook := next()
		assert.Equal(t, []any{topic, "2026-03-08T15:00:00.0000000+00:00"}, []any{hook.field("topic"), hook.field("sentOn")})
		assert.Equal(t, pt.Accepted, e.Documents()[0].Status)
	}
	gate.Release()
	assert.Equal(t, 200, (<-reply).status)
}
