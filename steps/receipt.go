package steps

import (
	"cmp"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// Receipt says that a provider holds a document. A provider fills in what its
// reply gives; Key and Status, and a Number or Clave that the document was sent
// with, are filled in for it.
type Receipt struct {
	Key keys.Key `json:"key,omitzero"`
	// Status is Sent, or else the status of Verdict.
	Status Status `json:"status,omitzero"`
	// Number and Clave are the document's own, or else those that the provider
	// assigned.
	Number string `json:"number,omitzero"`
	Clave  string `json:"clave,omitzero"`
	// ID is the provider's id for the document.
	ID string `json:"id,omitzero"`
	// Verdict is set once it is known, which it may be from the first reply.
	Verdict Verdict `json:"verdict,omitzero"`
	// Reply is the provider's answer, cut to 16 KiB.
	Reply string `json:"reply,omitzero"`

	// Replayed reports that the provider served its stored answer to an
	// earlier attempt.
	Replayed bool `json:"replayed,omitzero"`
	// AlreadyHeld reports that the provider had the key although no earlier
	// attempt could have arrived: something else used it, or the database was
	// restored from a backup.
	AlreadyHeld bool `json:"already_held,omitzero"`
	// Found reports that the receipt is from a look-up. Folio sets it, not the provider.
	Found bool `json:"found,omitzero"`
	// Late reports that the document was sent after the date that it bears or
	// its filing deadline. It was not redated.
	Late bool `json:"late,omitzero"`
}

// Verdict is the word of the tax authority, or of the network, on a document
// that the provider took. Its zero value is no verdict yet.
type Verdict struct {
	// Status is Accepted or Rejected.
	Status Status `json:"status,omitzero"`
	// Code and Reason explain it, in the authority's terms. Reason is cut to 4 KiB.
	Code   string `json:"code,omitzero"`
	Reason string `json:"reason,omitzero"`
	// Answer is the authority's own message, untouched. It is stored once, for
	// Ledger.Evidence, and left out of entries and of a step's receipt. One of
	// over 1 MiB is not kept.
	Answer []byte `json:"answer,omitzero"`
	// At is when it was given, if the provider says.
	At time.Time `json:"at,omitzero"`
}

// completed returns the receipt of a document in storable form, whether a
// provider or an operator wrote it.
func (r Receipt) completed(doc Document) Receipt {
	if r.Key = doc.Key; doc.Kind == KindAnnulment {
		r.Number, r.Clave, r.Status, r.Verdict = "", "", "", Verdict{} // those would be the annulled document's
	}
	r.Number = cmp.Or(doc.Number.Text, clip(r.Number, maxIdentifier))
	r.Clave = cmp.Or(doc.Clave, clip(r.Clave, maxIdentifier))
	r.ID, r.Reply = clip(r.ID, maxID), clip(r.Reply, maxReply)
	r.Verdict.Status = cmp.Or(r.Verdict.Status, r.Status)
	r.Verdict = r.Verdict.storable()
	r.Status = cmp.Or(r.Verdict.Status, Sent)
	return r
}

// outcome turns a verdict against the document into an error, so that no
// caller takes a rejected document for an issued one.
func (r Receipt) outcome(step string) (Receipt, error) {
	r.Verdict.Answer = nil
	if r.Status != Rejected {
		return r, nil
	}
	err := because(ErrVerdict, "%s was rejected after it arrived: %s", r.Key, r.Verdict.explanation())
	err.Step = step
	return r, err
}

func (v Verdict) given() bool { return v.Status == Accepted || v.Status == Rejected }

func (v Verdict) storable() Verdict {
	if !v.given() {
		return Verdict{}
	}
	v.Code, v.Reason = clip(v.Code, maxIdentifier), clip(v.Reason, maxReason)
	if len(v.Answer) > maxAnswer {
		v.Answer = nil
	}
	return v
}

// overrules reports whether v replaces an earlier verdict. The order in which
// two verdicts are heard makes no difference to the status that stands.
func (v Verdict) overrules(old Verdict) bool {
	switch {
	case !v.given() || !old.given():
		return v.given()
	case !v.At.IsZero() && !old.At.IsZero() && !v.At.Equal(old.At):
		return v.At.After(old.At)
	}
	return v.Status == Rejected && old.Status == Accepted
}

func (v Verdict) explanation() string {
	if v.Code != "" && v.Reason != "" {
		return v.Code + ": " + v.Reason
	}
	return cmp.Or(v.Reason, v.Code, "no reason was given")
}

// answers holds the authority's message on each revision, apart from the
// ledger's own records so that those stay small.
var answers = saga.Table[[]byte]{Name: "steps.answers"}
