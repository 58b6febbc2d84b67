package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// Annulment asks for a document to be annulled.
type Annulment struct {
	// Of names the document. A Key with no version names the sale: its current
	// revision is annulled, and no other can follow. In an undo, and with a
	// version, a Key names that very revision.
	Of Reference `json:"of"`
	// Reason is required, and is kept in the ledger.
	Reason string `json:"reason"`
	// Body and Params are for the provider's annul call, if it takes any.
	Body   []byte            `json:"body,omitzero"`
	Params map[string]string `json:"params,omitzero"`
	// ByCredit asks for a credit note although the provider has an annul call,
	// as when its window has passed.
	ByCredit bool `json:"by_credit,omitzero"`
	// Version makes a new request after one that was rejected. The default is 1.
	Version int `json:"version,omitzero"`
}

// Key returns the request's business key: "anular-" and the first that it has
// of the document's key, its clave, and its series, year and number.
func (a Annulment) Key() keys.Key {
	name := cmp.Or(a.Of.Key.String(), a.Of.Clave, numberName(a.Of.Series, a.Of.Year, a.Of.Number))
	return keys.Annul(name).Revision(cmp.Or(a.Version, 1))
}

func (a Annulment) check() error {
	if strings.TrimSpace(a.Reason) == "" {
		return errors.New("an annulment needs a Reason")
	}
	return a.Of.checkFindable()
}

// Annul does what fits a document, once, whoever asks and for whatever reason.
// It first waits for an unknown outcome, an expected verdict and pending credit
// notes. Then it
//   - voids a document that has not arrived, or whose number is held;
//   - leaves one that the authority rejected as it is;
//   - calls the provider's annul, if it has one and nothing has been credited;
//   - or else sends a credit note for the remainder, made by the template.
//
// The template needs a Render and a Series only for that last case. The receipt
// is the annulled document's, with the status Void, Rejected or Annulled.
func Annul(template Template[Annulment]) Step[Annulment, Receipt] {
	provider := template.Provider
	decide := saga.Step[Annulment, annulPlan]{
		Name: "annul", Key: Annulment.Key, Private: true, AnyInput: true,
		Local: true, Timeout: provider.Timeout, Retry: provider.Retry, Limit: provider.PollLimit,
		Do: annuller{provider, template.Render != nil}.decide,
		Undo: func(_ context.Context, call *saga.Call, _ Annulment, plan annulPlan) error {
			if plan.Draft.Key.IsZero() {
				return nil
			}
			return giveUp(call, plan.Draft.Key)
		},
	}
	template.Undo = nil
	notes := template.issuer(stepCreditNote)
	return Step[Annulment, Receipt]{
		err: cmp.Or(provider.check(), template.Series.checkIfUsed()), anyInput: true,
		key: Annulment.Key, check: template.inputCheck(Annulment.check),
		run: func(r *saga.Run, a Annulment) (Receipt, error) {
			a.Reason = clip(a.Reason, maxReason)
			plan, err := decide.Call(r, Annulment{Of: a.Of, Reason: a.Reason, ByCredit: a.ByCredit, Version: a.Version})
			// Use the stored reason, so that a second call in this run sends the same input.
			switch a.Reason = plan.Reason; {
			case err != nil:
			case plan.Draft.Kind == KindCreditNote:
				_, err = notes.issue(r, a, plan.Draft)
			case plan.Draft.Kind == KindAnnulment:
				plan.Draft.Body, plan.Draft.Params = a.Body, a.Params
				_, err = provider.annulCall().run(r, sendInput{Document: plan.Draft, Reason: a.Reason})
			}
			if err != nil {
				return Receipt{}, err
			}
			return plan.Receipt, nil
		},
	}
}

// annulCall sends an annulment as it would a document, which has no look-up
// and no verdict.
func (p Provider) annulCall() sender {
	p.Send, p.Kinds, p.Find, p.Poll, p.Webhook = p.Annul, nil, nil, nil, false
	if p.Send == nil {
		p.Send = func(context.Context, Request) (Receipt, error) {
			return Receipt{}, parkf(codeBadStep, "the provider %s no longer has an annul call", p.Name)
		}
	}
	return sender{Provider: p, step: stepAnnulCall}
}

// annulPlan is what the step annul decided: what to send, and what to return.
type annulPlan struct {
	// Draft is the credit note or the annul call that is still to be sent, if any.
	Draft   Document `json:"draft,omitzero"`
	Reason  string   `json:"reason,omitzero"`
	Receipt Receipt  `json:"receipt"`
}

type annuller struct {
	Provider
	credits bool // it can render a credit note
}

// decide voids a document, or reserves all that remains of it. Any other
// annulment waits for that reservation, and then finds nothing left to do.
func (an annuller) decide(ctx context.Context, call *saga.Call, a Annulment) (plan annulPlan, err error) {
	key, err := resolve(ctx, call, a.Of, func(*storedEntry) bool { return true })
	if err != nil {
		return plan, err
	}
	sale := !a.Of.Key.IsZero() && a.Of.Key.Version() == 1 && call.Cause == nil
	if sale {
		all, err := NewLedger(call.Engine()).revisions(ctx, key)
		if err != nil {
			return plan, err
		}
		if len(all) > 0 {
			key = all.current().Key
		}
	}
	err = an.withOutcome(ctx, call, key, func(revs *documentTx, doc *storedEntry, waitForOutcome func() error) (err error) {
		if sale && doc != revs.current() {
			return wait(revs.tx, time.Millisecond, "revised", "%s has just been revised", doc.Key)
		}
		// This request replays for ever, so a later revision could never be annulled by it.
		doc.Withdrawn = doc.Withdrawn || sale
		plan = annulPlan{Reason: a.Reason, Receipt: Receipt{Key: doc.Key, Status: Annulled, Number: doc.Number, Clave: doc.Clave, ID: doc.ID}}
		latest := revs.latest()
		switch {
		case doc != latest && doc.notIssued() && (!revs.voidable(doc) || !latest.notIssued()):
			if plan.Receipt.Status = doc.status(); call.Cause != nil {
				return nil // what the run sent is not in force, so there is nothing to undo
			}
			return because(ErrStatus, "%s has been replaced by %s, which is %s; annul that", doc.Key, latest.Key, latest.status())
		case revs.voidable(doc):
			plan.Receipt.Status = Void
			doc.set(Void, a.Reason)
			return revs.save(doc)
		case doc.notIssued() || doc.status() == Annulled:
			plan.Receipt.Status = doc.status()
			return revs.save(doc)
		case doc.open():
			return waitForOutcome()
		}
		plan.Draft, err = an.reserve(revs, doc, call, a)
		return err
	})
	return plan, err
}

func (an annuller) reserve(revs *documentTx, doc *storedEntry, call *saga.Call, a Annulment) (Document, error) {
	key := doc.annulKey()
	annulments, err := openDocument(revs.tx, key)
	if err != nil {
		return Document{}, err
	}
	if last := annulments.latest(); last != nil {
		if last.Status == Pending && last.Reserved && last.Run == call.Run {
			return last.draft(), nil // an earlier attempt got this far
		}
		key = key.Revision(last.Key.Version() + 1)
	}
	if doc.creditPending() {
		return Document{}, wait(revs.tx, time.Hour, "credit_pending", "it waits for a credit note or an annulment of %s that is on its way", doc.Key)
	}
	kind, err := an.chooseKind(doc, call, a, key)
	if err != nil {
		return Document{}, err
	}
	annulment, err := annulments.getOrAdd(key, call.Run)
	if err != nil {
		return Document{}, err
	}
	left, _ := doc.remainder()
	doc.AnnulReason = a.Reason
	draft := annulment.reserve(kind, doc, left)
	return draft, errors.Join(revs.save(doc), annulments.save(annulment))
}

// chooseKind chooses between the provider's annul call and a credit note.
func (an annuller) chooseKind(doc *storedEntry, call *saga.Call, a Annulment, key keys.Key) (Kind, error) {
	var obstacle string
	request := Request{Kind: KindAnnulment, Tenant: call.Run.Tenant, Key: key, Refers: doc.reference(), Params: doc.Params}
	switch {
	case doc.Kind == KindAnnulment:
		return "", because(ErrStatus, "an annulment cannot be annulled")
	case a.ByCredit:
		obstacle = "a credit note was asked for"
	case an.Annul == nil:
		obstacle = an.Name + " has no annul call"
	case len(doc.Credits) > 0:
		obstacle = "it has been credited in part"
	case doc.Endpoint != "" && doc.Endpoint != an.Destination(request).Endpoint:
		obstacle = "it was sent to " + doc.Endpoint
	default:
		return KindAnnulment, nil
	}
	err := an.takes(KindCreditNote)
	if !doc.creditable() {
		err = fmt.Errorf("a %s cannot be credited", doc.Kind)
	} else if !an.credits {
		err = errors.New("the template has no Render for a credit note")
	}
	if err != nil {
		return "", because(ErrStatus, "%s cannot be annulled: %s, and %v", doc.Key, obstacle, err)
	}
	return KindCreditNote, nil
}

// annulKey is the key of the call or the note that annuls s, however s was named.
func (s *storedEntry) annulKey() keys.Key {
	switch {
	case s.Clave != "":
		return keys.Annul(s.Clave)
	case s.Series == "":
		return keys.Annul(s.Key.String())
	}
	return keys.Annul(numberName(s.Series, s.Year, strconv.FormatInt(s.Counter, 10)))
}

func numberName(series string, year int, number string) string {
	if year != 0 {
		return fmt.Sprintf("%s:%d:%s", url.QueryEscape(series), year, number)
	}
	return url.QueryEscape(series) + ":" + number
}
