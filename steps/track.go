package steps

import (
	"cmp"
	"errors"

	"github.com/folio/folio/saga"
)

// track keeps the ledger in step with the journal of a send. The intent marks
// the document unknown in the commit that precedes the request, on the record
// that a void or a revision would have to change: only one of them can win.
func (s sender) track(tx *saga.Tx, p parcel, progress saga.Progress[Receipt]) error {
	f, err := openFolder(tx, p.Key)
	if err != nil {
		return err
	}
	call, doc := progress.Call, f.get(p.Key)
	switch {
	case progress.Result != nil:
		if doc == nil { // an operator sent it by hand, before any attempt
			doc = f.add(p.Key, call.Run)
		}
		err = s.arrive(f, doc, call, p, progress.Result.completed(p.Document))
	case progress.Err == nil:
		if doc, err = f.begin(p.Key, call.Run); err == nil {
			err = s.depart(f, doc, call, p)
		}
	case doc == nil || !s.sends(call, doc) || doc.Status != Pending && doc.Status != Unknown:
		return nil
	case progress.Err.Unknown:
		doc.set(Unknown, progress.Err.Error())
	case progress.Err.Kind == saga.KindRejected:
		doc.set(Rejected, progress.Err.Error())
	default:
		doc.set(Pending, progress.Err.Error())
	}
	if err != nil {
		return err
	}
	return f.save(doc)
}

func (s sender) sends(call *saga.Call, doc *sheet) bool {
	return doc.Run == call.Run && doc.Step == s.step
}

// depart records that an attempt is about to be made, or forbids it.
func (s sender) depart(f *folder, doc *sheet, call *saga.Call, p parcel) error {
	// An operator can have a run try a refused document again.
	again := s.sends(call, doc) && (doc.Status == Unknown || doc.Status == Rejected && !doc.arrived() && doc == f.latest())
	switch {
	case p.Refusal != "" && s.sends(call, doc):
		return nil // a crash came after the refusal was entered
	case doc.dead() && !again:
		return because(ErrStatus, "%s is %s, and only a revision can be sent: %s", doc.Key, doc.Status, doc.Reason)
	case doc.Status != Pending && !again:
		return because(ErrStatus, "the key %s belongs to a document that is already %s", doc.Key, doc.status())
	case p.Number.Series != "" && (p.Number.Series != doc.Series || p.Number.Counter != doc.Counter):
		return parkf(codeBadStep, "the number of %s is not the one that AssignNumber gave it", doc.Key)
	case doc.Status != Unknown:
		if err := f.stillWanted(doc); err != nil {
			return err
		}
	}
	if p.Refusal != "" {
		doc.set(Rejected, p.Refusal)
	} else {
		doc.set(Unknown, "")
	}
	return s.describe(f, doc, call, p)
}

// stillWanted repeats the checks under which doc was entered, as a verdict may
// have been overturned while it waited to be sent.
func (f *folder) stillWanted(doc *sheet) error {
	if other := f.last(func(s *sheet) bool { return s != doc && !s.dead() }); other != nil {
		return because(ErrStatus, "%s cannot be revised, as it is %s", other.Key, other.status())
	}
	if !doc.Reserved {
		return nil
	}
	_, invoice, err := find(f.tx, doc.Refers.Key)
	if err != nil || doc.Status == Pending && invoice.held() {
		return err
	}
	return invoice.admit(doc.Total) // a refused note's share may have gone to another
}

// describe enters what a parcel says about its document.
func (s sender) describe(f *folder, doc *sheet, call *saga.Call, p parcel) error {
	doc.Kind, doc.Params, doc.Run, doc.Step = p.Kind, p.Params, call.Run, s.step
	doc.Provider, doc.Judged = s.Name, s.judges(p.Kind)
	if !doc.Reserved {
		doc.Refers, doc.Total = p.Refers, p.Total
	}
	if doc.Series == "" {
		f.voidHeldNumber(doc)
	}
	if !p.FileBy.IsZero() {
		doc.FileBy = p.FileBy
	}
	if p.Refusal == "" {
		to := s.Destination(p.request(call))
		doc.Endpoint, doc.WireKey = to.Endpoint, to.Key
	}
	return f.identify(doc, p.Number.Text, p.Clave)
}

// arrive records that the provider holds a document. An operator's word for
// that overrides whatever the ledger said, even that it was void.
func (s sender) arrive(f *folder, doc *sheet, call *saga.Call, p parcel, receipt Receipt) (err error) {
	if doc.Step == "" || receipt.Found {
		err = s.describe(f, doc, call, p)
	}
	doc.ID, doc.SentAt = cmp.Or(receipt.ID, doc.ID), f.tx.Now().UTC()
	doc.set(Sent, "")
	return errors.Join(err, f.identify(doc, receipt.Number, receipt.Clave), f.judge(doc, receipt.Verdict))
}
