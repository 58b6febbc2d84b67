package providercheck

import (
	"bytes"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/econnect"
	"github.com/folio/folio/steps/hacienda"
	"github.com/folio/folio/steps/internal/park"
)

// Aster checks Aster with a test invoice in JSON. Its one known route issues a
// document, so without one not even the API key is tried. An error means that
// the configuration or the document is unusable, and that nothing was sent.
func Aster(ctx context.Context, config aster.Config, document []byte) ([]Finding, error) {
	p, err := aster.New(config)
	if err != nil {
		return nil, err
	}
	t, err := try(ctx, p, document)
	if err != nil {
		return nil, err
	}
	refusal := notTried("no request was refused")
	if t.first.is(saga.KindRejected, "") || t.first.is(saga.KindDuplicate, "") {
		refusal = held
	} else if t.first.is(saga.KindParked, string(park.UnrecognisedReply)) {
		refusal = t.sent
	}
	success := t.sent.then(holdsIf(t.first.ID != "", "the reply has no id"))
	if t.first.is(saga.KindUnknown, string(park.UnrecognisedReply)) {
		success = t.sent
	}
	return append(t.basics(t.tried.then(t.first.signedIn()), t.repeated(t.repeat.Replayed && t.repeat.ID == t.first.ID)),
		refusal.of("Errors are JSON"),
		success.of("A success is a JSON object"),
		untestable.of("A 5xx issued nothing"),
	), nil
}

// EConnect checks eConnect, with a test invoice in UBL or with none. Its errors
// are as those of [Aster].
func EConnect(ctx context.Context, config econnect.Config, document []byte) ([]Finding, error) {
	config.Poll = true
	p, err := econnect.New(config)
	if err != nil {
		return nil, err
	}
	t, err := try(ctx, p, document)
	if err != nil {
		return nil, err
	}
	absent := ask(ctx, polling(p), newRequest(nil))
	conflict := t.sent.then(notTried("the repeat got no 409"))
	if t.repeat.Replayed || t.repeat.unrecognised() {
		conflict = t.repeat.observed()
	}
	sameID := t.sent.then(holdsIf(strings.EqualFold(t.first.ID, p.Destination(t.request).Key), "the reply has an id of its own"))
	route, member := absent.signedIn().then(absent.observed()), sameID.then(notTried("the route gave no single status"))
	if sameID == held {
		route = t.found.observed()
		if t.found.unrecognised() || strings.HasPrefix(strings.TrimSpace(t.found.Reply), "{") {
			member = route
		}
	}
	form := notTried("no form was refused")
	if t.first.is(saga.KindParked, string(park.FormRefused)) {
		form = held
	}
	return append(t.basics(absent.signedIn(), t.repeated(t.repeat.Replayed)),
		untestable.of("A documentId never expires"),
		conflict.of("A 409 has no body or a JSON one"),
		sameID.of("The `id` in replies and events is the documentId"),
		untestable.of("eConnect delivers an event again after a 503"),
		route.of("The status route may be used"),
		member.of("A single current status is in a member `status` or `name`"),
		form.of("A refusal of the form of an upload speaks of the content type, a form or a missing file"),
	), nil
}

// Hacienda checks Hacienda, with a signed test document whose clave is new, or
// with none. It waits about 20 seconds for a verdict. Its errors are as those
// of [Aster].
func Hacienda(ctx context.Context, config hacienda.Config, document []byte) ([]Finding, error) {
	p, err := hacienda.New(config)
	if err != nil {
		return nil, err
	}
	t, err := try(ctx, p, document)
	if err != nil {
		return nil, err
	}
	absent := ask(ctx, polling(p), steps.Request{Clave: unusedClave(config.Username)})
	signIn, notReceived := absent.signedIn(), absent.observed()
	if signIn.result == Broken {
		notReceived = signIn.then(notReceived)
	}

	found := t.sent.then(t.found.observed())
	figures, message := found.then(held), t.sent.then(notTried("the test document is no Mensaje Receptor"))
	if found == held {
		figures = hasFigures(awaitVerdict(ctx, p, t))
	}
	if t.sent == held && t.first.Clave == "" {
		message = found
	}
	return append(t.basics(signIn, t.repeated(t.repeat.is(saga.KindDuplicate, ""))),
		found.of("A look-up finds the test document"),
		untestable.of("A clave never expires"),
		notReceived.of(`"Not received" has one of its two known forms`),
		figures.of("The MensajeHacienda has `TotalFactura` and `NumeroCedulaReceptor`"),
		notTried("to try it, send one from a foreign supplier and see whether it is taken").of("A purchase invoice's request may have the buyer as `emisor`"),
		message.of("The polling path of a Mensaje Receptor is what other clients use"),
		untestable.of("A callback about a Mensaje Receptor names only the supplier's clave"),
	), nil
}

// A user name is like cpj-3-101-123456@stag.comprobanteselectronicos.go.cr.
var userID = regexp.MustCompile(`^[a-z]+-([^@]+)@`)

// unusedClave has the last counter of the user's last terminal.
func unusedClave(username string) string {
	parts := costarica.ClaveParts{IssuedAt: time.Now(), Issuer: "3101000000", SecurityCode: costarica.NewSecurityCode()}
	if match := userID.FindStringSubmatch(username); match != nil {
		if id, err := costarica.ParseID(match[1]); err == nil {
			parts.Issuer = id
		}
	}
	parts.Consecutivo, _ = costarica.NewConsecutivo(999, 99_999, costarica.Invoice, costarica.MaxCounter) // all in range
	clave, _ := costarica.NewClave(parts)                                                                 // every part is valid
	return clave.String()
}

func awaitVerdict(ctx context.Context, p steps.Provider, t trial) steps.Verdict {
	verdict := t.found.Verdict
	for polls := 0; polls < 10 && verdict.Status == ""; polls++ {
		select {
		case <-ctx.Done():
			return verdict
		case <-time.After(2 * time.Second):
			verdict = ask(ctx, polling(p), steps.Request{ID: t.first.ID}).Verdict
		}
	}
	return verdict
}

func hasFigures(verdict steps.Verdict) observation {
	if verdict.Status != steps.Accepted {
		return notTried(strings.TrimSpace("the test document was not accepted in time. " + verdict.Reason))
	}
	for _, element := range []string{"TotalFactura", "NumeroCedulaReceptor"} {
		if !bytes.Contains(verdict.Answer, []byte(element+">")) {
			return broken("the acceptance has no " + element)
		}
	}
	return held
}
