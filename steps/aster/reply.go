package aster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/httpapi"
	"github.com/folio/folio/steps/internal/park"
)

// codeBadKey is the one refusal about a key under which nothing can exist.
const codeBadKey = "invalid_idempotency_key"

func replayed(reply *httpapi.Reply) bool {
	return strings.EqualFold(reply.Header.Get("Idempotent-Replayed"), "true")
}

// receipt reads a 2xx. The names id, consecutive_number and clave are a guess,
// so none is required.
func receipt(r steps.Request, reply *httpapi.Reply) (steps.Receipt, error) {
	top := reply.Object()
	annulled := r.Kind == steps.KindAnnulment && reply.Status == http.StatusNoContent
	bare := len(top) == 0 || len(top) == 1 && top["message"] != nil // as a gateway's is
	switch failed := reply.Failed(); {
	case failed && replayed(reply): // another attempt would get the same
		return steps.Receipt{}, reply.Err(saga.KindDuplicate, string(park.UnrecognisedReply), "the key's stored answer is a 2xx that reports an error")
	case failed, bare && !annulled && !replayed(reply):
		return steps.Receipt{}, reply.Undecided()
	}
	out := steps.Receipt{Reply: reply.Text(), Replayed: replayed(reply), AlreadyHeld: replayed(reply) && !r.Unknown}
	if r.Kind == steps.KindAnnulment {
		return out, nil // any id or number in it is the annulled document's
	}
	data := top.Object("data")
	field := func(name string) string { return cmp.Or(data.Text(name), top.Text(name)) }
	out.ID, out.Number = field("id"), field("consecutive_number")
	if r.Kind != steps.KindReceiverMessage { // whose clave would be the supplier's
		if clave := field("clave"); r.Clave != "" && clave != "" && !strings.EqualFold(clave, r.Clave) {
			return steps.Receipt{}, reply.Err(saga.KindDuplicate, string(park.ClaveMismatch), "the reply is about a document with another clave")
		}
		out.Clave = field("clave")
	}
	return out, nil
}

// aboutCaller reports whether a refusal is of the credentials, the route or the
// pace, and so says nothing against the document.
func aboutCaller(reply *httpapi.Reply) bool {
	e := reply.Undecided()
	return !reply.Refuses() && e.Kind != saga.KindUnknown && !e.Unknown
}

// failure reads any other reply.
func failure(r steps.Request, reply *httpapi.Reply) error {
	stored := replayed(reply) && reply.Status/100 == 4
	if !stored && (!reply.Refuses() && reply.Status != http.StatusConflict || !json.Valid(reply.Body)) {
		return reply.Undecided()
	}
	// The envelope is not known, so a code counts anywhere in it. One that is
	// only quoted from the document errs towards "may have issued".
	text := bytes.ToLower(reply.Body)
	for _, known := range []struct {
		kind          saga.Kind
		code, message string
	}{
		{saga.KindDuplicate, string(park.DuplicateConsecutive), "Aster has a document with this number"},
		{saga.KindDuplicate, string(park.KeyReused), "the key was first used with another body or route"},
		{saga.KindUnknown, string(park.InProgress), "a request with this key is still being processed"},
	} {
		if bytes.Contains(text, []byte(known.code)) {
			if stored {
				known.kind = saga.KindDuplicate // it will never finish, so look it up
			}
			return reply.Err(known.kind, known.code, known.message)
		}
	}
	if stored && aboutCaller(reply) {
		return reply.Err(saga.KindParked, string(park.RefusalStored), "Aster has stored this refusal under the key, and repeats it for 24 hours: "+
			"mend its cause and retry after that")
	}

	// A gateway's JSON has a bare message, and says 400 or 413 rather than 422.
	top := reply.Object()
	own := top.HasError() || top.Text("code") != "" || top != nil && reply.Status == http.StatusUnprocessableEntity
	if !stored && (!own || reply.Status == http.StatusConflict) {
		return reply.Undecided()
	}
	if r.Unknown && reply.Status != http.StatusRequestEntityTooLarge && !replayed(reply) {
		// A gateway's would hide a document that issued. Aster's own comes back as a replay.
		return reply.Err(saga.KindUnknown, "refusal_unconfirmed", "the refusal may not be the key's stored answer")
	}
	rejection := reply.Rejection()
	if bytes.Contains(text, []byte(codeBadKey)) {
		rejection = reply.Err(saga.KindRejected, codeBadKey, "the idempotency key was refused")
	}
	// Aster stores its refusals, so this is the key's one answer. Size is
	// checked before a key is looked at.
	rejection.Settles = rejection.Kind == saga.KindRejected && (reply.Status != http.StatusRequestEntityTooLarge || replayed(reply))
	return rejection
}
