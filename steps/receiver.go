package steps

import (
	"cmp"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// Answer says which supplier's document a receiver message is about.
type Answer struct {
	// To has the document's Clave or, where there is none, the provider's ID.
	To Reference `json:"to"`
	// Stage tells answers apart where one document gets several, as with a
	// Peppol invoice response: first "AB", later "AP". A Mensaje Receptor has
	// none, so that accepting and rejecting the same document is a conflict.
	Stage string `json:"stage,omitzero"`
	// Version is that of the revision, after a rejected message. The default is 1.
	Version int `json:"version,omitzero"`
}

// Key returns the message's business key: the supplier's clave or else the id,
// with Stage as its child and Version as its revision.
func (a Answer) Key() keys.Key {
	key := keys.Supplier(cmp.Or(a.To.Clave, a.To.ID))
	if a.Stage != "" {
		key = key.Child(a.Stage)
	}
	return key.Revision(cmp.Or(a.Version, 1))
}

// ReceiverMessage answers a supplier's document, once: a Mensaje Receptor, or a
// Peppol invoice response. It numbers, renders and sends as Issue does. Use the
// template's SeriesFor where accepting, accepting in part and rejecting are
// counted apart.
func ReceiverMessage[T any](answer func(T) Answer, template Template[T]) Step[T, Receipt] {
	messages := template.issuer(stepReceiverMessage)
	return Step[T, Receipt]{
		err:   cmp.Or(required(answer != nil, "answer"), template.check(), template.Provider.takes(KindReceiverMessage)),
		key:   func(in T) keys.Key { return answer(in).Key() },
		check: template.inputCheck(func(in T) error { return answer(in).To.check() }),
		run: func(r *saga.Run, in T) (Receipt, error) {
			a := answer(in)
			return messages.issue(r, in, Document{Key: a.Key(), Kind: KindReceiverMessage, Refers: a.To})
		},
	}
}
