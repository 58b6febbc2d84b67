package steps

import "fmt"

// Status is where a document stands.
type Status string

// The statuses of a document.
const (
	Pending  Status = "pending"  // it has certainly not arrived, and is still to be sent
	Unknown  Status = "unknown"  // it may have arrived
	Sent     Status = "sent"     // the provider holds it, and there is no verdict
	Accepted Status = "accepted" // the verdict was for it
	Rejected Status = "rejected" // it was refused at the door, or the verdict was against it
	Annulled Status = "annulled" // it issued, and was then annulled or credited in full
	Void     Status = "void"     // it never issued, and was given up for a recorded reason
)

// The statuses that only an audit gives, to numbers that no one document explains.
const (
	Seeded      Status = "seeded"      // passed over by Ledger.Seed
	Unexplained Status = "unexplained" // the store has been damaged or edited, or a late verdict contradicts the books
)

// UnmarshalText refuses a word that is no status, so that a misspelt one in an
// operator's settlement is not taken for the lack of a verdict.
func (s *Status) UnmarshalText(text []byte) error {
	switch status := Status(text); status {
	case "", Pending, Unknown, Sent, Accepted, Rejected, Annulled, Void, Seeded, Unexplained:
		*s = status
		return nil
	}
	return fmt.Errorf("%q is not a status; a verdict must be accepted or rejected", text)
}
