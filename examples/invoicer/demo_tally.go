package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"text/tabwriter"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/providertest"
)

// census counts a provider's documents, without a word from Folio.
type census struct {
	kinds            map[providertest.Kind]int
	duplicates, gaps int
}

// takeCensus compares documents with how many of each kind there should be. A
// duplicate repeats a wire key or a number, or is one too many. A gap is a
// number that no document has.
func takeCensus(documents []providertest.Document, want map[providertest.Kind]int) census {
	type identity struct {
		kind        providertest.Kind
		key, number string
	}
	c, seen := census{kinds: map[providertest.Kind]int{}}, map[identity]bool{}
	for _, d := range documents {
		key, number := identity{kind: d.Kind, key: d.Key}, identity{kind: d.Kind, number: d.Number}
		if d.Kind == providertest.Annulment { // it has no number, so it is counted
			number.number = strconv.Itoa(c.kinds[d.Kind] + 1)
		}
		if c.kinds[d.Kind]++; seen[key] || seen[number] || c.kinds[d.Kind] > want[d.Kind] {
			c.duplicates++
		}
		seen[key], seen[number] = true, true
	}
	for kind, count := range want {
		for n := range count {
			if !seen[identity{kind: kind, number: strconv.Itoa(n + 1)}] {
				c.gaps++
			}
		}
	}
	return c
}

func (s *stage) showTally(ctx context.Context) error {
	want := map[string]map[providertest.Kind]int{
		"aster":    {providertest.Invoice: orderCount / 2, providertest.CreditNote: 1, providertest.Annulment: 1},
		"econnect": {providertest.Invoice: orderCount / 2},
	}
	fmt.Print("\nThe simulators' own records:\n\n")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "provider\trequests\tlost\tinvoices\tcredit notes\tannulments\tduplicates\tgaps")
	faults := 0
	for _, name := range providerNames {
		server, lost := s.byName()[name], 0
		for _, request := range server.Requests() {
			if request.Lost {
				lost++
			}
		}
		c := takeCensus(server.Documents(), want[name])
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", name, len(server.Requests()), lost,
			c.kinds[providertest.Invoice], c.kinds[providertest.CreditNote], c.kinds[providertest.Annulment], c.duplicates, c.gaps)
		faults += c.duplicates + c.gaps
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if faults > 0 {
		return errors.New("a provider has a duplicate or a gap")
	}

	numbers := 0
	err := inspect(ctx, s.db(), func(engine *saga.Engine) error {
		return auditAll(ctx, steps.NewLedger(engine), func(auditLine) error { numbers++; return nil })
	})
	if err == nil {
		fmt.Printf("\nNo duplicate and no gap. The audit explains all %d numbers.\n", numbers)
	}
	return err
}
