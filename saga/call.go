package saga

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/codec"
)

// Call describes one attempt of a step. Its methods are for one goroutine, and
// only until the attempt returns.
type Call struct {
	// Key is the idempotency key to give the other side. It is the same in every
	// attempt, and differs for every tenant, step and undo, and for every run
	// unless runs share the step. It is BusinessKey, a slash and 16 hexadecimal
	// digits.
	Key keys.Key
	// BusinessKey is the step's key: that of its Key function, or else its run's.
	BusinessKey keys.Key
	// Attempt counts from 1, across restarts.
	Attempt int
	// Run names the run that makes the call.
	Run Ref
	// Began is when the step was first reached, and Now when this attempt
	// was, both on the store's clock.
	Began, Now time.Time
	// Unknown reports that an earlier attempt may have happened, and
	// Destination is where that one went.
	Unknown     bool
	Destination string
	// Cause is, in an undo, the rejection or the cancel that is being answered.
	Cause error

	x               *execution
	name            string
	intent          *change // the attempt's own record, until that is stored
	refusal         error   // why it could not be
	cancels         int
	fingerprint     []byte // nil unless other runs can reach the step
	local, undo     bool
	final, undoable bool
	over            atomic.Bool
}

func (a *activation) newCall(cancels int) *Call {
	s, now := a.step, a.x.engine.clock.now()
	call := &Call{
		Key: callKey(a.x.ref, a.key, s), BusinessKey: a.key, undo: a.undo, Attempt: s.attempts + 1, Run: a.x.ref, Began: now, Now: now,
		Unknown: s.doubt != 0, Cause: a.run.Cause(),
		local: a.local, fingerprint: s.fingerprint, x: a.x, name: a.name, cancels: cancels, final: a.final, undoable: a.undoable,
	}
	if s.flying != nil {
		call.Attempt = s.attempts
	}
	if s.recorded {
		call.Began = s.began.time()
	}
	if call.Unknown {
		call.Destination = s.destination
	}
	return call
}

// callKey derives a step's idempotency key from its business key. The other
// side remembers these, so the derivation must never change.
func callKey(run Ref, key keys.Key, s *step) keys.Key {
	if s.plainKey {
		return plainKey(key, s.undo)
	}
	if s.fingerprint != nil {
		run.Saga, run.Key = "", "" // whichever run reaches it, it is one effect
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{run.Tenant, run.Saga, run.Key, s.name, strconv.FormatBool(s.undo)}, separator)))
	return key.Child(hex.EncodeToString(sum[:8]))
}

// plainKey is the key of a step that format 1 attempted.
func plainKey(key keys.Key, undo bool) keys.Key {
	if undo {
		return key.Child("undo")
	}
	return key
}

// Engine returns the engine that makes the call, for reading tables and sequences.
func (c *Call) Engine() *Engine { return c.x.engine }

// Update changes records and sequences in one commit, behind the run's fence,
// and is durable when it returns. It returns f's error, with nothing written,
// or ErrExhausted; a step should return any error from it. A crash can repeat
// the attempt afterwards, so f has to recognise its own earlier work.
func (c *Call) Update(f func(*Tx) error) error {
	if c.over.Load() {
		return errors.New("saga: Call.Update was called outside its attempt")
	}
	if c.refusal != nil {
		return c.refusal
	}
	intent := c.intent
	if intent == nil {
		return c.x.commit(&change{update: f})
	}
	// A local step's attempt is stored with its first update.
	var refusal error
	err := c.x.commit(&change{events: intent.events, update: func(tx *Tx) error {
		if refusal = nil; intent.update != nil {
			if refusal = guard(func() error { return intent.update(tx) }); refusal != nil {
				return refusal
			}
			tx.seen = nil
		}
		return f(tx)
	}})
	if c.refusal = refusal; err == nil {
		c.intent = nil
	}
	return err
}

// announce stores the attempt's own record, if that is still to do.
func (c *Call) announce() error {
	if intent := c.intent; intent != nil && c.refusal == nil {
		c.intent = nil
		if c.local && intent.update == nil {
			c.x.later(intent)
		} else {
			c.refusal = c.x.commit(intent)
		}
	}
	return c.refusal
}

// Once makes a step's own writes commit together with its result. Call it in
// Do, with tx the engine's store bound to an open transaction. It returns the
// result that an earlier attempt committed, or else calls do and writes its
// result through tx, behind the run's fence. The caller then commits, or rolls
// back on an error. With a nil do it only looks, as a step's Find does.
func Once[Out any](ctx context.Context, call *Call, tx Store, do func() (Out, error)) (out Out, err error) {
	x := call.x
	key := recordKey(x.ref.Tenant, "folio.once", call.name+separator+plainKey(call.BusinessKey, call.undo).String())
	if call.fingerprint == nil {
		key += separator + x.id.String()
	}
	record, err := first(tx.Records(ctx, []string{key}))
	switch {
	case err != nil:
		return out, err
	case record.Version > 0:
		return decode[Out]("result", record.Value)
	case do == nil:
		return out, ErrNotFound
	}
	if out, err = do(); err != nil {
		return out, err
	}
	if record.Value, err = codec.Encode(out); err == nil {
		err = checkResult("it", record.Value)
	}
	if err != nil {
		return out, parkf(codeBadValue, "its result cannot be stored: %v", err)
	}
	applied, err := first(tx.Commit(ctx, []driver.Write{{Run: &driver.RunWrite{ID: x.id, Epoch: x.epoch}, Records: []driver.Record{record}}}))
	if err = errors.Join(err, applied.Err); err != nil {
		return out, fmt.Errorf("saga: storing the step's result: %w", err)
	}
	return out, nil
}
