package providertest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/folio/folio/steps/providertest"
)

func charge(a *pt.DraftAPI, key, body string) answer {
	return post(a.URL+"/charges", body, "Idempotency-Key", key)
}

func TestDraftAPIWantsAQuotedKey(t *testing.T) {
	a := start(t, pt.NewDraftAPI, pt.DraftAPIConfig{})
	for _, key := range []string{"", `""`, "bare", `"ñ"`, `"a\n"`, `"a"b"`} {
		assert.Equal(t, 400, charge(a, key, "x").status, key)
	}
	assert.Equal(t, 201, charge(a, `"a \"b\" \\"`, "x").status)
	assert.Len(t, a.ByKey(`a "b" \`), 1)

	lenient := start(t, pt.NewDraftAPI, pt.DraftAPIConfig{BareKeys: true})
	assert.Equal(t, 201, charge(lenient, "bare", "x").status)
}

func TestDraftAPIKeepsEveryAnswerForTheKeysLifetime(t *testing.T) {
	a := start(t, pt.NewDraftAPI, pt.DraftAPIConfig{KeyLifetime: time.Hour, Validate: refuse("bad")})
	gate := pt.NewGate()
	a.Inject(pt.Fault{StallDuring: gate})
	first := async(func() answer { return charge(a, `"a"`, "x") })
	require.NoError(t, gate.Wait(patient(t)))
	assert.Equal(t, 409, charge(a, `"a"`, "x").status)
	gate.Release()
	assert.JSONEq(t, `{"id":"doc-1"}`, (<-first).body)
	assert.JSONEq(t, `{"id":"doc-1"}`, charge(a, `"a"`, "x").body)
	assert.Equal(t, 422, charge(a, `"a"`, "y").status)
	assert.Equal(t, 422, send(t.Context(), "DELETE", a.URL+"/charges", "x", "Idempotency-Key", `"a"`).status)
	assertError(t, charge(a, `"b"`, "bad"), 400, "validation_failed")

	a.Inject(pt.Fault{Crash: true})
	assert.Equal(t, []int{500, 500}, []int{charge(a, `"c"`, "x").status, charge(a, `"c"`, "x").status})
	assert.Empty(t, a.Duplicates())
	a.Advance(time.Hour)
	assert.Equal(t, 201, charge(a, `"c"`, "x").status)
	assert.Len(t, a.Duplicates(), 1)
}

func TestDraftAPIScopesKeysToTheToken(t *testing.T) {
	a := start(t, pt.NewDraftAPI, pt.DraftAPIConfig{})
	a.Revoke("old")
	for token, want := range map[string]int{"one": 201, "two": 201, "old": 401} {
		assert.Equal(t, want, post(a.URL, token, "Idempotency-Key", `"a"`, "Authorization", "Bearer "+token).status)
	}
}
