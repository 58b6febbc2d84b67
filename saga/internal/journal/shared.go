package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
)

// SharedState is where a step that runs share stands.
type SharedState string

// The states of a Shared step.
const (
	SharedTaken  SharedState = "taken"
	SharedDone   SharedState = "done"
	SharedFree   SharedState = "free" // it did not happen, so another run may try
	SharedUndone SharedState = "undone"
)

// Shared is the record by which runs share a keyed step. It is written with the
// first attempt and with the outcome, and outlives pruning.
type Shared struct {
	State       SharedState    `json:"state"`
	Run         driver.RunID   `json:"run"`
	Owner       driver.Ref     `json:"owner"` // the outermost run that could undo it
	Fingerprint []byte         `json:"fingerprint"`
	Undoable    bool           `json:"undoable,omitzero"`
	Final       bool           `json:"final,omitzero"`
	Span        string         `json:"span,omitzero"`
	Result      jsontext.Value `json:"result,omitzero"`
}

// Excludes reports that the key belongs to another run than the given one.
func (c *Shared) Excludes(run driver.RunID) bool {
	return c.State != "" && c.State != SharedFree && c.Run != run
}

// Obstacle returns why a run cannot borrow the result under a key that another
// has, or nil if it can.
func (c *Shared) Obstacle(key string, sameInput, ownerFinished bool) *Failure {
	switch by := "the run " + c.Owner.Key + " of saga " + c.Owner.Saga; {
	case c.State == SharedTaken:
		return &Failure{Kind: KindPending, Code: CodeKeyBusy, Message: by + " is at work on the key " + key}
	case c.State == SharedUndone:
		return Parkf(CodeKeySpent, "the key %s is spent: %s did this step and undid it", key, by).WithKind(KindRejected)
	case !sameInput:
		return Parkf(CodeConflict, "%s used the key %s with other input", by, key)
	case c.Undoable && !ownerFinished:
		return Parkf(CodeKeyHeld, "%s holds the key %s and could still undo it", by, key)
	}
	return nil
}

// CallKey derives a step's idempotency key from its business key. The other
// side remembers these, so the derivation must never change.
func (s *Step) CallKey(run driver.Ref, key keys.Key) keys.Key {
	if s.PlainKey {
		return s.Format1Key(key)
	}
	if s.Fingerprint != nil {
		run.Saga, run.Key = "", "" // whichever run reaches it, it is one effect
	}
	sum := sha256.Sum256([]byte(run.Tenant + "\x1f" + run.Saga + "\x1f" + run.Key + "\x1f" + s.Name + "\x1f" + strconv.FormatBool(s.Undo)))
	return key.Child(hex.EncodeToString(sum[:8]))
}

// Format1Key is the key that format 1 gave a step's code.
func (s *Step) Format1Key(key keys.Key) keys.Key {
	if s.Undo {
		return key.Child("undo")
	}
	return key
}
