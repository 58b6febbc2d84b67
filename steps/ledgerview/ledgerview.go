// Package ledgerview shows the ledger of package steps in the console: search
// by number and clave, each document with its frozen bytes and replies, the
// audit of each series, and what is close to a filing deadline.
package ledgerview

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/console"
	"github.com/folio/folio/steps"
)

// Plugin returns the views of the ledger in an engine's store, for
// console.Config.Plugins. The engine needs no sagas.
func Plugin(engine *saga.Engine) console.Plugin {
	ledger := steps.NewLedger(engine)
	v := views{ledger, &surveyor{ledger: ledger, last: map[string]survey{}, running: map[string]chan struct{}{}}}
	return console.Plugin{
		Views: []console.View{
			{Path: "series", Menu: "Series", Page: v.series},
			{Path: "audit", Page: v.audit},
			{Path: "deadlines", Menu: "Deadlines", Page: v.deadlines},
			{Path: "document", Page: v.document},
		},
		Causes: causes(), Results: results(), SearchHint: "Search by key, number or clave",
		Attention: v.attention, Search: v.search, Run: v.run,
	}
}

type views struct {
	ledger   steps.Ledger
	surveyor *surveyor
}

// pageSize is the most rows in one table.
const pageSize = 50

var tones = map[steps.Status]console.Tone{
	steps.Pending: console.Busy, steps.Unknown: console.Warning, steps.Sent: console.Good, steps.Accepted: console.Good,
	steps.Rejected: console.Danger, steps.Unexplained: console.Danger,
}

func status(s steps.Status) console.Cell {
	return console.Cell{Text: string(s), Tone: cmp.Or(tones[s], console.Neutral)}
}

func text(s string) console.Cell { return console.Cell{Text: s} }
func code(s string) console.Cell { return console.Cell{Text: s, Code: true} }

func documentURL(key keys.Key) string { return "document?key=" + url.QueryEscape(key.String()) }

func documentLink(key keys.Key) console.Cell {
	if key.String() == "" {
		return console.Cell{}
	}
	return console.Cell{Text: key.String(), Code: true, URL: documentURL(key)}
}

// number reads a parameter that counts from 0, or else gives fallback.
func number(query url.Values, name string, fallback int64) (int64, error) {
	if query.Get(name) == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(query.Get(name), 10, 64)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%w: the parameter %s must be a whole number", console.ErrBadRequest, name)
	}
	return n, nil
}

// entryTable lists documents.
func entryTable(title, name string, entries []steps.Entry) console.Section {
	table := console.Section{Title: title, Columns: []string{"Key", "Status", "Kind", "Number", "Reason"}, Name: name, Data: entries}
	for _, e := range entries {
		table.Rows = append(table.Rows, []console.Cell{documentLink(e.Key), status(e.Status), text(string(e.Kind)), code(e.Number), text(e.Reason)})
	}
	return table
}

// orEmpty makes a list of nothing [] in JSON, and not null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
