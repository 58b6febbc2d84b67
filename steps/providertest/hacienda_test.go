package providertest_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/folio/folio/steps/providertest"
)

const (
	consecutivo   = "00100001010000000001"
	clave         = "506011126003101A00001" + consecutivo + "112345678"
	otherClave    = "506011126003101A00001" + consecutivo + "187654321"
	haciendaGrant = "grant_type=password&client_id=api-stag&username=user&password=pw"
)

type fields = map[string]any

func haciendaToken(h *pt.Hacienda) string {
	return post(h.TokenURL, haciendaGrant).text("access_token")
}

func submit(h *pt.Hacienda, clave, xml string, extra fields) answer {
	body := fields{
		"clave": clave, "fecha": "2026-11-01T09:00:00-06:00", "comprobanteXml": []byte(xml),
		"emisor": fields{"tipoIdentificacion": "02", "numeroIdentificacion": "3101A00001"},
	}
	maps.Copy(body, extra)
	b, _ := json.Marshal(body)
	return post(h.URL+"/recepcion", string(b), "Authorization", "bearer "+haciendaToken(h))
}

func poll(h *pt.Hacienda, key string) answer { return get(h.URL+"/recepcion/"+key, haciendaToken(h)) }

func mensaje(t *testing.T, a answer) string {
	xml, err := base64.StdEncoding.DecodeString(a.text("respuesta-xml"))
	require.NoError(t, err)
	return string(xml)
}

func TestHaciendaTokens(t *testing.T) {
	h := start(t, pt.NewHacienda, pt.HaciendaConfig{Users: map[string]string{"user": "pw"}})
	h.Preload(pt.Document{Clave: clave})
	use := func(token string) int { return get(h.URL+"/recepcion/"+clave, token).status }
	refresh := func(token string) answer {
		return post(h.TokenURL, "grant_type=refresh_token&client_id=api-stag&refresh_token="+token)
	}
	assertError(t, post(h.TokenURL, haciendaGrant+"x"), 401, "invalid_grant")
	assertError(t, post(h.TokenURL, "client_id=other"), 400, "invalid_client")

	granted := post(h.TokenURL, haciendaGrant)
	access, renewal := granted.text("access_token"), granted.text("refresh_token")
	assert.Equal(t, []int{200, 401, 400}, []int{use(access), use(renewal), refresh(access).status})
	h.Advance(5 * time.Minute)
	assert.Equal(t, []int{401, 200}, []int{use(access), use(refresh(renewal).text("access_token"))})
	h.Advance(10 * time.Hour)
	assertError(t, refresh(renewal), 400, "invalid_grant")
}

func TestHaciendaAnswersAsSeenOrAsDocumented(t *testing.T) {
	for documented, want := range map[bool]struct {
		unknown, received          int
		duplicate, field, callback string
	}{
		false: {400, 202, "El comprobante [" + clave + "] ya fue recibido anteriormente.", "ind-estado", "aceptado"},
		true:  {404, 201, "El comprobante con la Clave [" + clave + "] ya fue recibido.", "indEstado", "ACEPTADO"},
	} {
		url, next := inbox(t, 1)
		h := start(t, pt.NewHacienda, pt.HaciendaConfig{AsDocumented: documented})
		unknown := poll(h, clave)
		assert.Equal(t, want.unknown, unknown.status)
		assert.Equal(t, "El comprobante ["+clave+"] no ha sido recibido.", unknown.header.Get("X-Error-Cause"))

		first := submit(h, clave, "<a>ñ\r\n</a>", fields{"callbackUrl": url, "fecha": "2026-11-01T09:00:00-0600"})
		assert.Equal(t, want.received, first.status)
		assert.Equal(t, h.URL+"/recepcion/"+clave, first.header.Get("Location"))
		assert.Equal(t, want.callback, next().field(want.field))

		second := submit(h, clave, "<other/>", nil)
		assert.Equal(t, []any{400, want.duplicate, ""}, []any{second.status, second.header.Get("X-Error-Cause"), second.body})
		require.Len(t, h.Documents(), 1)
		assert.Equal(t, "<a>ñ\r\n</a>", string(h.ByNumber(consecutivo)[0].Body))
		assert.Contains(t, mensaje(t, poll(h, clave)), "<Mensaje>1</Mensaje>")
	}
}

func TestHaciendaRefusesABadEnvelope(t *testing.T) {
	h := start(t, pt.NewHacienda, pt.HaciendaConfig{Validate: refuse("bad")})
	for cause, extra := range map[string]fields{
		"clave": {"clave": "506"}, "fecha": {"fecha": "2026-11-01"}, "emisor": {"emisor": nil}, "receptor": {"receptor": fields{}},
		"base64": {"comprobanteXml": "%"}, "comprobanteXml": {"comprobanteXml": ""}, "cédula": {"comprobanteXml": []byte("bad")},
	} {
		got := submit(h, clave, "<a/>", extra)
		assert.Equal(t, 400, got.status)
		assert.Contains(t, got.header.Get("X-Error-Cause"), cause)
	}
	assert.Empty(t, h.Documents())
}

func TestHaciendaRejectsLate(t *testing.T) {
	for latin1, detail := range map[bool]string{false: "cédula &lt;inválida&gt;", true: "c\xe9dula &lt;inv\xe1lida&gt;"} {
		h := start(t, pt.NewHacienda, pt.HaciendaConfig{PendingPolls: 3, Verdict: refuse("bad"), Latin1: latin1})
		submit(h, clave, "<bad/>", nil)
		for _, state := range []string{"recibido", "procesando", "procesando"} {
			got := poll(h, clave)
			assert.Equal(t, []any{state, nil}, []any{got.field("ind-estado"), got.field("respuesta-xml")})
			assert.Equal(t, pt.Received, h.Documents()[0].Status)
		}
		got := poll(h, clave)
		assert.Equal(t, []any{clave, "rechazado"}, []any{got.field("clave"), got.field("ind-estado")})
		for _, part := range []string{`encoding="UTF-8"`, "<Mensaje>3</Mensaje>", "<DetalleMensaje>" + detail} {
			assert.Contains(t, mensaje(t, got), part)
		}
		assert.Equal(t, pt.Rejected, h.Documents()[0].Status)
	}
}

func TestHaciendaHoldsAVerdictUntilSettled(t *testing.T) {
	url, next := inbox(t, 0)
	h := start(t, pt.NewHacienda, pt.HaciendaConfig{HoldVerdicts: true})
	require.ErrorContains(t, h.Settle(clave), "has not received")
	submit(h, clave, "<a/>", fields{"callbackUrl": url})
	assert.Equal(t, "recibido", poll(h, clave).field("ind-estado"))
	status, err := h.Callback(t.Context(), clave)
	require.NoError(t, err)
	assert.Equal(t, []any{200, "recibido"}, []any{status, next().field("ind-estado")})
	require.NoError(t, h.Settle(clave))
	assert.JSONEq(t, poll(h, clave).body, next().body)
	assert.Equal(t, pt.Accepted, h.Documents()[0].Status)
}

func TestHaciendaRejectsAConsecutivoUnderANewClave(t *testing.T) {
	h := start(t, pt.NewHacienda, pt.HaciendaConfig{})
	submit(h, clave, "<a/>", nil)
	assert.Equal(t, 202, submit(h, otherClave, "<a/>", nil).status)
	assert.Contains(t, mensaje(t, poll(h, otherClave)), "<DetalleMensaje>-99,")

	otherIssuer := "506011126003101000002" + consecutivo + "112345678"
	submit(h, otherIssuer, "<a/>", nil)
	assert.Equal(t, "aceptado", poll(h, otherIssuer).field("ind-estado"))
}

func TestHaciendaKeepsAMensajeReceptorApartFromItsInvoice(t *testing.T) {
	h := start(t, pt.NewHacienda, pt.HaciendaConfig{Verdict: refuse("bad")})
	h.Preload(pt.Document{Clave: clave})
	const own, xml = "00100001050000000001", "<MensajeReceptor>bad</MensajeReceptor>"
	extra := fields{"receptor": fields{"tipoIdentificacion": "01", "numeroIdentificacion": "101230456"}}
	assert.Contains(t, submit(h, clave, xml, extra).header.Get("X-Error-Cause"), "consecutivoReceptor")
	extra["consecutivoReceptor"] = own
	assert.Equal(t, []int{202, 400}, []int{submit(h, clave, xml, extra).status, submit(h, clave, xml, extra).status})
	assert.Equal(t, "rechazado", poll(h, clave+"-"+own).field("ind-estado"))
	assert.Equal(t, "aceptado", poll(h, clave).field("ind-estado"))
	d := h.ByKey(clave + "-" + own)[0]
	assert.Equal(t, []any{pt.ReceiverMessage, own, "000101230456"}, []any{d.Kind, d.Number, d.Account})
}

func TestHaciendaRateLimitsLastAMinute(t *testing.T) {
	resend := func(h *pt.Hacienda) answer { return submit(h, clave, "<a/>", nil) }
	login := func(h *pt.Hacienda) answer { return post(h.TokenURL, haciendaGrant) }
	for _, tc := range []struct {
		limits  pt.HaciendaLimits
		do      func(*pt.Hacienda) answer
		allowed int
	}{
		{pt.HaciendaLimits{Posts: 1}, resend, 1},
		{pt.HaciendaLimits{RefusedPosts: 2}, resend, 3},
		{pt.HaciendaLimits{Gets: 2}, func(h *pt.Hacienda) answer { return poll(h, otherClave) }, 2},
		{pt.HaciendaLimits{FailedGets: 2}, func(h *pt.Hacienda) answer { return poll(h, clave) }, 2},
		{pt.HaciendaLimits{Tokens: 2}, login, 2},
		{pt.HaciendaLimits{Requests: 4}, resend, 2},
	} {
		h := start(t, pt.NewHacienda, pt.HaciendaConfig{Now: frozenClock, Limits: tc.limits})
		h.Preload(pt.Document{Clave: otherClave})
		for range tc.allowed {
			assert.NotEqual(t, 429, tc.do(h).status, "%+v", tc.limits)
		}
		h.Advance(20 * time.Second)
		got := tc.do(h)
		assert.Equal(t, []any{429, "40"}, []any{got.status, got.header.Get("Retry-After")}, "%+v", tc.limits)
		h.Advance(40 * time.Second)
		assert.NotEqual(t, 429, tc.do(h).status, "%+v", tc.limits)
	}
}
