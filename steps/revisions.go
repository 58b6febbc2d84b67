package steps

import (
	"cmp"
	"slices"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// revisions are all that share one business key, oldest first. They are one
// record, so that no two of them can be on their way at once.
type revisions []*storedEntry

var documents = saga.Table[revisions]{Name: "steps.documents"}

func (all revisions) get(key keys.Key) *storedEntry {
	return all.last(func(s *storedEntry) bool { return s.Key == key })
}

func (all revisions) latest() *storedEntry { return all.last(func(*storedEntry) bool { return true }) }

func (all revisions) last(match func(*storedEntry) bool) *storedEntry {
	for _, s := range slices.Backward(all) {
		if match(s) {
			return s
		}
	}
	return nil
}

// numberOwner returns the last revision with the number that was assigned to key.
func (all revisions) numberOwner(key keys.Key) *storedEntry {
	first := all.get(key)
	return all.last(func(s *storedEntry) bool { return first != nil && s.sharesNumber(first) })
}

func (s *storedEntry) sharesNumber(other *storedEntry) bool {
	return s == other || s.Counter != 0 && s.Counter == other.Counter && s.Series == other.Series && s.Year == other.Year
}

// numberArrived reports that some revision reached the provider with doc's number.
func (all revisions) numberArrived(doc *storedEntry) bool {
	return all.last(func(s *storedEntry) bool { return s.sharesNumber(doc) && s.arrived() }) != nil
}

// heldNumber returns the rejected revision whose number waits for the next.
func (all revisions) heldNumber() *storedEntry {
	s := all.last(func(s *storedEntry) bool { return s.Series != "" })
	if s == nil || s.Status != Rejected || s.arrived() && !s.Reuse {
		return nil
	}
	return s
}

// voidable reports that doc is pending, or is rejected and has neither passed its
// number to a revision nor spent it.
func (all revisions) voidable(doc *storedEntry) bool {
	if doc.Status == Rejected {
		return doc == all.heldNumber() || doc == all.latest() && !doc.arrived()
	}
	return doc.Status == Pending
}

// replaced returns the last revision before doc that arrived.
func (all revisions) replaced(doc *storedEntry) Reference {
	if s := all.last(func(s *storedEntry) bool { return s != doc && s.arrived() }); s != nil {
		return s.reference()
	}
	return Reference{}
}

// current returns the revision that is in force, or else one that may come to
// be, or else one that was, or else the latest. An overturned rejection can put
// an earlier one than the latest in force.
func (all revisions) current() *storedEntry {
	issued := func(s *storedEntry) bool { return !s.notIssued() }
	return cmp.Or(all.last((*storedEntry).inForce), all.last((*storedEntry).open), all.last(issued), all.latest())
}

// withdrawn reports that the sale was annulled by its key, so no revision may follow.
func (all revisions) withdrawn() bool {
	return all.last(func(s *storedEntry) bool { return s.Withdrawn }) != nil
}

// revisable reports that nothing rules out a further revision.
func (all revisions) revisable() bool {
	return !all.withdrawn() && all.last((*storedEntry).held) == nil
}

// mayYetHave reports that key's revision is not in the ledger, and could still be entered.
func (all revisions) mayYetHave(key keys.Key) bool {
	return len(all) == 0 || all.latest().Key.Version() < key.Version() && all.revisable()
}

// unfiled reports that doc, or a revision of it, is still to be filed.
func (all revisions) unfiled(doc *storedEntry) bool {
	return doc == all.latest() && doc.Status != Void && all.revisable()
}
