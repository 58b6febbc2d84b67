package upgrade

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/stores/bunstore"
)

func TestRunsSavedMidwayFinishByThemselves(t *testing.T) {
	eachSaved(t, "testdata/midway", func(ctx context.Context, t *testing.T, store *bunstore.Store) {
		o := openOffice(t, store, "new release", func(string) error { return nil })
		go o.Work(ctx)
		for name, check := range map[string]func(context.Context, *testing.T, *office){
			"steps in doubt": finishStepsInDoubt, "waits": finishWaits, "old inputs": replayOldInputs, "documents": finishDocuments,
		} {
			t.Run(name, func(t *testing.T) { check(ctx, t, o) })
		}
		t.Run("pruning", func(t *testing.T) { pruneAll(ctx, t, o) })
	})
}

// The other side knows a step in doubt by the key that it first went out with.
func finishStepsInDoubt(ctx context.Context, t *testing.T, o *office) {
	assert.Equal(t, "fee lost", must(o.pay.Run(ctx, o.Engine, "lost")))
	assert.Equal(t, "fee lost", must(o.pay.Run(saga.WithTenant(ctx, "acme"), o.Engine, "lost")))
	assert.Equal(t, "fee crashed", must(o.pay.Run(ctx, o.Engine, "crashed")))
	assert.Equal(t, "redeem lost", must(o.voucher.Run(ctx, o.Engine, "lost")))
	assert.Equal(t, "take lost", must(o.stock.Run(ctx, o.Engine, "lost")))
	assert.Equal(t, "take crashed", must(o.stock.Run(ctx, o.Engine, "crashed")))
	assert.Equal(t, "[post a post b post c post d]", must(o.batch.Run(ctx, o.Engine, "half")))
	_, err := o.pay.Run(ctx, o.Engine, "refunding")
	assert.ErrorIs(t, err, &saga.Error{Kind: saga.KindRejected, Code: "declined"})
	_, err = o.quote.Run(ctx, o.Engine, "expired")
	assert.ErrorIs(t, err, saga.ErrParked)

	for call, keys := range map[string][]string{
		"charge lost":           {"pedido-lost", "pedido-lost"}, // in each tenant
		"charge crashed":        {"pedido-crashed"},
		"redeem lost":           {"voucher-lost"},
		"undo charge refunding": {"pedido-refunding/undo"},
		"post c":                {"pedido-half/c"},

		// These had finished or committed, or the other side has forgotten the key.
		"charge refunding": nil, "fee refunding": nil, "post a": nil, "post b": nil,
		"take lost": nil, "take crashed": nil, "price expired": nil,
	} {
		assert.Equal(t, keys, o.keysOf(call), call)
	}
	assert.Len(t, o.keysOf("fee crashed"), 1)
	assert.Len(t, o.keysOf("post d"), 1)
}

func finishWaits(ctx context.Context, t *testing.T, o *office) {
	assert.Equal(t, "awake", must(o.nap.Run(ctx, o.Engine, "asleep")))

	require.NoError(t, confirmation.Send(ctx, o.Engine, keys.Order("waiting"), bookingOf("waiting")))
	assert.Equal(t, "confirmed for 2026-03-14T09:30:00-06:00", must(o.confirm.Run(ctx, o.Engine, bookingOf("waiting"))))
	assert.Empty(t, o.keysOf("seat waiting"))
	assert.Empty(t, o.keysOf("hold waiting"))

	_, err := o.confirm.Run(ctx, o.Engine, bookingOf("cancelled"))
	assert.ErrorIs(t, err, saga.ErrCancelled)
	assert.Len(t, o.keysOf("undo hold cancelled"), 1)
}

// The fingerprints of a run, a keyed step and a signal still match their input,
// and no other.
func replayOldInputs(ctx context.Context, t *testing.T, o *office) {
	later := func(id string) booking {
		b := bookingOf(id)
		b.At = b.At.Add(time.Hour)
		return b
	}
	for _, id := range []string{"pruned", "booked"} {
		_, err := o.book.Run(ctx, o.Engine, later(id))
		assert.ErrorIs(t, err, saga.ErrConflict)
		assert.Equal(t, "seat at 2026-03-14T09:30:00-06:00", must(o.book.Run(ctx, o.Engine, bookingOf(id))))
		assert.Equal(t, "seat at 2026-03-14T09:30:00-06:00", must(o.rebook.Run(ctx, o.Engine, bookingOf(id))))
		assert.Empty(t, o.keysOf("seat "+id))
	}
	assert.ErrorIs(t, confirmation.Send(ctx, o.Engine, keys.Order("early"), later("early")), saga.ErrConflict)
	assert.NoError(t, confirmation.Send(ctx, o.Engine, keys.Order("early"), bookingOf("early")))
	assert.Equal(t, "confirmed for 2026-03-14T09:30:00-06:00", must(o.confirm.Run(ctx, o.Engine, bookingOf("early"))))
}

func finishDocuments(ctx context.Context, t *testing.T, o *office) {
	ledger := steps.NewLedger(o.Engine)
	verdict := steps.Verdict{Status: steps.Accepted, Answer: []byte("delivered"), At: time.Now()}
	require.NoError(t, steps.Report(ctx, o.Engine, "econnect", must(ledger.Get(ctx, keys.Order("judged"))).ID, verdict))
	assert.Equal(t, steps.Accepted, must(o.judged.Run(ctx, o.Engine, revised{"judged", 1})).Status)

	for in, number := range map[revised]string{
		{"corrected", 2}: "1", {"correcting", 2}: "2", {"refused", 2}: "3", {"throttled", 1}: "5", {"held", 1}: "6", {"new", 1}: "7",
	} {
		assert.Equal(t, number, must(o.issue.Run(ctx, o.Engine, in)).Number, in)
	}
	_, err := o.issue.Run(ctx, o.Engine, revised{"corrected", 3})
	assert.ErrorIs(t, err, steps.ErrStatus)

	var sent []string
	for _, doc := range o.sim.Documents() {
		sent = append(sent, doc.Key+" "+string(doc.Body))
	}
	assert.ElementsMatch(t, []string{
		"9c3cb0e2-fad2-5566-9831-448ae630d105 <Invoice><ID>2</ID><Note>pedido-correcting~v2 old release</Note></Invoice>",
		"b06618b4-f9e2-5bd1-96a4-44f1d1b32a29 <Invoice><ID>3</ID><Note>pedido-refused~v2 new release</Note></Invoice>",
		"0a42a04e-6845-5087-9872-9d620154991f <Invoice><ID>5</ID><Note>pedido-throttled old release</Note></Invoice>",
		"ae2468cf-f149-59ca-9c27-29b0ec9b305a <Invoice><ID>6</ID><Note>pedido-held new release</Note></Invoice>",
		"df3427d5-9846-525a-8177-8991b7e40698 <Invoice><ID>7</ID><Note>pedido-new new release</Note></Invoice>",
	}, sent, "what had been attempted goes with its old bytes")

	var audit []steps.Status
	for line, err := range ledger.Audit(ctx, steps.Book{Series: "invoices"}, 0) {
		require.NoError(t, err)
		audit = append(audit, line.Status)
	}
	assert.Equal(t, []steps.Status{steps.Sent, steps.Sent, steps.Sent, steps.Accepted, steps.Sent, steps.Sent, steps.Sent}, audit)
}

// What was filed and answered stays, whichever release sent it or finished it.
func pruneAll(ctx context.Context, t *testing.T, o *office) {
	ledger, before := steps.NewLedger(o.Engine), map[revised]steps.Evidence{}
	for _, in := range []revised{{"corrected", 1}, {"corrected", 2}, {"correcting", 2}, {"judged", 1}, {"throttled", 1}} {
		before[in] = must(ledger.Evidence(ctx, in.key()))
		require.Contains(t, string(before[in].Body), in.key().String()+" old release")
		require.NotEmpty(t, before[in].Replies)
	}
	require.Positive(t, must(o.Prune(ctx, 0, 1000)))
	require.True(t, must(o.Inspect(ctx, "issue", revised{"corrected", 2}.key())).Pruned)
	assert.Empty(t, must(o.Inspect(ctx, "pay", keys.Order("lost"))).Steps)
	for in, want := range before {
		got := must(ledger.Evidence(ctx, in.key()))
		assert.Equal(t, want.Body, got.Body, in)
		assert.Equal(t, want.Replies, got.Replies, in)
		assert.Equal(t, want.Answer, got.Answer, in)
	}
}
