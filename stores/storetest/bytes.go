package storetest

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga/driver"
)

// Texts that a collation would take for each other, or that careless SQL would
// read as more than text.
var awkward = []string{
	"pedido", "Pedido", "PEDIDO", "pedido ", "pedido  ", " pedido", "pédido", "pe\u0301dido", "strasse", "straße",
	"1", "01", "1.0", "-1", "NULL", "😀", "😁", "\uFFFD", "\uFEFFpedido",
	"it's", "it''s", `"`, `\`, `\\`, `\'`, `\x41`, `\u0000`, "a\nb", "a\tb", "?", "?0", "?TableName", "$1", ":id", "%", "%s", "_", "{a,b}",
	"folio_runs", "'; DELETE FROM folio_runs; --",
}

var byteChecks = []check{
	{"text is compared byte for byte", func(t *tester) {
		var runs []*run
		for i, text := range awkward {
			for _, ref := range []driver.Ref{{Saga: sagaName, Key: text}, {Tenant: text, Saga: sagaName, Key: "k"}, {Saga: text, Key: "k"}} {
				r := t.newRun("")
				r.ref, runs = ref, append(runs, r)
			}
			mine := runs[3*i:]
			applied := t.apply(mine[0].create(text), mine[1].create(), mine[2].createAs(dueAt(past)),
				together(put(text, text, 0), take("s", text), take(text, "k")))
			require.Equal(t, []int64{int64(i + 1), 1}, applied.Numbers, "%q", text)
		}
		for _, r := range runs {
			found := t.find(r)
			require.Equal(t, r.ref, found.Ref)
			require.Equal(t, r.id, found.ID)
		}
		for i, text := range awkward {
			for query, want := range map[*driver.RunQuery]*run{
				{Key: text}: runs[3*i], {Label: text}: runs[3*i], {Tenant: text}: runs[3*i+1], {Saga: text}: runs[3*i+2],
			} {
				query.Limit = 9
				listed := t.list(*query)
				require.Len(t, listed, 1, "%+v", query)
				require.Equal(t, want.id, listed[0].ID)
			}
			require.Len(t, t.claim(driver.Claim{Sagas: []string{text}, Limit: 9, Lease: time.Hour}).Runs, 1, "%q", text)
			t.hasRecord(text, text, 1)
			numbers, _ := t.numbers(driver.NumberQuery{Sequence: "s", Key: text})
			require.Equal(t, []driver.Number{{Sequence: "s", Key: text, Value: int64(i + 1)}}, numbers)
		}
		require.Len(t, t.list(driver.RunQuery{Limit: 1000}), 2*len(awkward))
		require.Equal(t, slices.Sorted(slices.Values(awkward)), t.scan("", "\U0010FFFF", 1000))
	}},
	{"the parts of a name do not run together", func(t *tester) {
		for _, ref := range []driver.Ref{{Tenant: "a", Saga: "b", Key: "c"}, {Saga: "ab", Key: "c"}, {Saga: "a", Key: "bc"},
			{Saga: "a/b", Key: "c"}, {Saga: "a", Key: "b/c"}, {Saga: "c", Key: "ab"}, {Saga: "b", Key: "ac"}} {
			r := t.newRun("")
			r.ref = ref
			t.apply(r.create())
		}
		require.Equal(t, []int64{1, 1, 2}, t.apply(together(take("a", "bc"), take("ab", "c"), take("a", "c"))).Numbers)
	}},
	{"the longest names differ in their last byte", func(t *tester) {
		for i, last := range []string{"a", "b"} {
			long := func(size int) string { return hex.EncodeToString(noise(size))[:size-1] + last }
			r := t.newRun(long(1200))
			r.ref.Tenant, r.ref.Saga = hex.EncodeToString(noise(64)), hex.EncodeToString(noise(64))
			applied := t.apply(together(r.create(long(512)), put(long(2000), last, 0), take(hex.EncodeToString(noise(350)), long(1200))))
			require.Equal(t, []int64{int64(i + 1)}, applied.Numbers)
			require.Equal(t, r.ref, t.find(r).Ref)
			require.Len(t, t.list(driver.RunQuery{Tenant: r.ref.Tenant, Label: long(512), Limit: 9}), 1)
			t.hasRecord(long(2000), last, 1)
		}
	}},
	{"payloads are opaque up to their limits", func(t *tester) {
		const mib = 1 << 20
		payload := noise(40 * mib)
		r := t.start("a")
		journal := r.add()
		journal.Run.Entries = slices.Collect(slices.Chunk(payload, mib))
		r.length += 40
		value, summary := payload[:5*mib], payload[5*mib:10*mib]
		t.apply(put("small", "\x00\xff'\\", 0), journal,
			together(r.settle(driver.Status{State: driver.Completed, Summary: summary}), put("large", string(value), 0)))

		// Not require.Equal, which would print megabytes.
		entries, err := t.store.Journal(t.Context(), r.id, 1)
		require.NoError(t, err)
		require.Equal(t, 41, len(entries))
		require.True(t, slices.EqualFunc(journal.Run.Entries, entries[:40], bytes.Equal), "the journal differs")
		require.True(t, bytes.Equal(summary, t.find(r).Summary), "the summary differs")
		stored, _ := t.record("large")
		require.True(t, stored == string(value), "the record differs")
		t.hasRecord("small", "\x00\xff'\\", 1)
	}},
}

// noise returns the same bytes each time, which no database can compress.
func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}
