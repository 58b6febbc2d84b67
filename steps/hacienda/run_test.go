package hacienda_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/hacienda"
	rig "github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
)

func TestALostReplyEndsInOneAcceptedDocument(t *testing.T) {
	for _, documented := range []bool{false, true} {
		sim := simulate(t, providertest.HaciendaConfig{AsDocumented: documented, PendingPolls: 3})
		sim.Inject(providertest.Fault{LoseReply: true})
		issuer := rig.NewIssuer(t, saga.Config{}, connect(sim, hacienda.Config{}), factura)
		receipt := rig.Must(issuer.Issue(t, "1"))
		assert.Equal(t, steps.Accepted, receipt.Status)
		assert.Equal(t, clave, receipt.Clave)
		assert.True(t, receipt.Found)
		assert.Len(t, sim.Requests(), 2)
		assert.Len(t, sim.Documents(), 1)
	}
}

func TestALateRejectionKeepsItsAnswerAndOutlivesTheToken(t *testing.T) {
	sim := simulate(t, providertest.HaciendaConfig{HoldVerdicts: true, Latin1: true, Verdict: func(providertest.Document) error { return errors.New("cédula") }})
	issuer := rig.NewIssuer(t, saga.Config{}, connect(sim, hacienda.Config{}), factura)
	rig.Must(issuer.Start(t.Context(), issuer.Engine, "1"))
	issuer.Await(t, "1", steps.Sent)
	sim.Advance(3 * time.Hour)
	require.NoError(t, sim.Settle(clave))

	_, err := issuer.Issue(t, "1")
	assert.ErrorIs(t, err, steps.ErrVerdict)
	assert.ErrorContains(t, err, "cédula")
	evidence := rig.Must(steps.NewLedger(issuer.Engine).Evidence(t.Context(), keys.Order("1")))
	assert.Contains(t, string(evidence.Answer), "<DetalleMensaje>c\xe9dula<")
}

func TestACallbackOnlyBringsThePollForward(t *testing.T) {
	for _, documented := range []bool{false, true} {
		mux := http.NewServeMux()
		server := httptest.NewServer(mux)
		defer server.Close()
		sim := simulate(t, providertest.HaciendaConfig{HoldVerdicts: true, AsDocumented: documented})
		provider := connect(sim, hacienda.Config{CallbackURL: server.URL})
		provider.PollAfter = time.Hour
		issuer := rig.NewIssuer(t, saga.Config{}, provider, factura)
		mux.Handle("/", hacienda.Callback(issuer.Engine))
		rig.Must(issuer.Start(t.Context(), issuer.Engine, "1"))
		issuer.Await(t, "1", steps.Sent)

		assert.Equal(t, 200, rig.Post(mux, `{"clave":"`+clave+`","ind-estado":"rechazado"}`))
		require.Eventually(t, func() bool { return len(sim.Reads()) > 1 }, time.Minute, time.Millisecond, "a token, then a poll")
		assert.Equal(t, steps.Sent, issuer.Status(t, "1"))

		require.NoError(t, sim.Settle(clave))
		assert.Equal(t, steps.Accepted, rig.Must(issuer.Issue(t, "1")).Status)
	}
}

func TestCallbacksAreBoundedInSizeAndRate(t *testing.T) {
	handler := hacienda.Callback(rig.Engine(t, saga.Config{}))
	assert.Equal(t, 200, rig.Post(handler, `{"clave":"`+clave+`"}`), "an unknown clave gets the same answer")
	assert.Equal(t, 400, rig.Post(handler, `{"clave":"506"}`))
	assert.Equal(t, 413, rig.Post(handler, strings.Repeat(" ", 2<<20+1)))
	for sent := 0; rig.Post(handler, "") != http.StatusTooManyRequests; sent++ {
		require.Less(t, sent, 100_000)
	}
}

func TestAClaveIsDrawnOnceForItsKey(t *testing.T) {
	till := rig.Must(hacienda.NewTerminal("3-101-a00001", 2, 7))
	series := till.Series(costarica.CreditNote)
	assert.Equal(t, "3101A00001-002-00007-03", series.Name)
	draw := func(name string) *saga.Saga[string, costarica.Clave] {
		return saga.Define(name, keys.Order, func(r *saga.Run, _ string) (costarica.Clave, error) {
			number, err := steps.AssignNumber(series).Call(r, r.Key())
			if err != nil {
				return costarica.Clave{}, err
			}
			number.At = midnight.Add(-time.Second)
			return till.Clave(r, number, costarica.Offline)
		})
	}
	one, other := draw("one"), draw("other")
	engine := rig.Engine(t, saga.Config{}, one, other)
	first := rig.Must(one.Run(rig.Context(t), engine, "1"))
	assert.Regexp(t, `^506311226003101A00001002000070300000000013\d{8}$`, first.String())
	assert.Equal(t, first, rig.Must(other.Run(rig.Context(t), engine, "1")))

	_, err := hacienda.NewTerminal("3101123456", 1000, 1)
	assert.ErrorIs(t, err, costarica.ErrInvalid)
}

func FuzzCallback(f *testing.F) {
	f.Add(`{"clave":"` + clave + `","ind-estado":"aceptado"}`)
	f.Add(`{"clave":506}`)
	engine := rig.Engine(f, saga.Config{})
	f.Fuzz(func(t *testing.T, body string) {
		assert.Contains(t, []int{200, 400, 413}, rig.Post(hacienda.Callback(engine), body))
	})
}
