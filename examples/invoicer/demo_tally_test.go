package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/folio/folio/steps/providertest"
)

// The demonstration cannot be made to go wrong from outside, so its verdict is tested here.
func TestTheDemosTallyFindsDuplicatesAndGaps(t *testing.T) {
	invoice := func(key, number string) providertest.Document {
		return providertest.Document{Kind: providertest.Invoice, Key: key, Number: number}
	}
	for name, c := range map[string]struct {
		documents        []providertest.Document
		duplicates, gaps int
	}{
		"none":             {[]providertest.Document{invoice("a", "2"), invoice("b", "1")}, 0, 0},
		"a skipped number": {[]providertest.Document{invoice("a", "1"), invoice("b", "3")}, 0, 1},
		"a missing sale":   {[]providertest.Document{invoice("a", "1")}, 0, 1},
		"a key twice":      {[]providertest.Document{invoice("a", "1"), invoice("a", "2")}, 1, 0},
		"a number twice":   {[]providertest.Document{invoice("a", "1"), invoice("b", "1")}, 1, 1},
		"a sale too many":  {[]providertest.Document{invoice("a", "1"), invoice("b", "2"), invoice("c", "3")}, 1, 0},
	} {
		got := takeCensus(c.documents, map[providertest.Kind]int{providertest.Invoice: 2})
		assert.Equal(t, []int{c.duplicates, c.gaps}, []int{got.duplicates, got.gaps}, name)
	}
}
