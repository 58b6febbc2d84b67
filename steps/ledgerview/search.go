package ledgerview

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/console"
	"github.com/folio/folio/steps"
)

func (v views) search(ctx context.Context, text string) ([]console.Section, []keys.Key, error) {
	// A clave is printed in groups, and people say an order's id without its prefix.
	compact := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.In(r, unicode.Pd, unicode.Cf) {
			return -1
		}
		return r
	}, text)
	var entries []steps.Entry
	for _, spelling := range slices.Compact([]string{text, keys.Custom(text).String(), compact, keys.Order(text).String()}) {
		found, err := v.ledger.Find(ctx, spelling)
		if err != nil {
			return nil, nil, err
		}
		for _, e := range found {
			if len(entries) <= pageSize && !slices.ContainsFunc(entries, func(seen steps.Entry) bool { return seen.Key == e.Key }) {
				entries = append(entries, e)
			}
		}
	}
	if len(entries) == 0 {
		return nil, []keys.Key{keys.Order(text)}, nil
	}
	table := entryTable("Documents", "documents", entries[:min(len(entries), pageSize)])
	if len(entries) > pageSize {
		table.Note = "More documents match. Search by key or clave to narrow it down."
	}
	return []console.Section{table}, runsOf(entries), nil
}

// runsOf returns the keys of the runs that sent some documents, and then of
// those that may have credited or annulled them.
func runsOf(entries []steps.Entry) []keys.Key {
	var own, later []keys.Key
	for _, e := range entries {
		run, _ := keys.Parse(e.Run.Key) // an imported invoice has none
		own = append(own, run, e.Key)
		for _, ref := range []steps.Reference{{Key: e.Key}, {Clave: e.Clave}, {Series: e.Series, Number: e.Number}, {Number: e.Number},
			{Series: e.Series, Year: e.Year, Number: e.Number}} {
			later = append(later, steps.Annulment{Of: ref}.Key())
		}
		for _, share := range e.Credits {
			later = append(later, share.Key)
		}
	}
	return append(own, later...)
}

// run shows the documents of a run. Of many, it takes those in doubt first.
func (v views) run(ctx context.Context, report *saga.Report) (sections []console.Section, err error) {
	const tried, shown = 12, 3
	var candidates []string
	consider := func(key string) {
		if len(candidates) < tried && !slices.Contains(candidates, key) {
			candidates = append(candidates, key)
		}
	}
	for _, step := range report.Steps {
		if step.Settleable {
			consider(step.Key)
		}
	}
	consider(report.Key.String())
	for _, step := range report.Steps {
		consider(step.Key)
	}

	var entries []steps.Entry
	for _, candidate := range candidates {
		key, err := keys.Parse(candidate)
		if err != nil || len(entries) == shown {
			continue
		}
		e, err := v.ledger.Get(ctx, key)
		if errors.Is(err, saga.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, e)
		sections = append(sections, console.Section{Title: "Document", Facts: present(
			fact("Key", documentLink(e.Key)), fact("Status", status(e.Status)), fact("Number", code(e.Number)),
			fact("Clave", code(e.Clave)), fact("Provider", text(e.Provider)), fact("File by", console.Cell{Time: e.FileBy}),
		)})
	}
	if len(sections) > 0 {
		sections[0].Name, sections[0].Data = "documents", entries
	}
	return sections, nil
}
