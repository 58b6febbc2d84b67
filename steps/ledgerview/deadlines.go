package ledgerview

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/folio/folio/saga/console"
	"github.com/folio/folio/steps"
)

const (
	// warning is how long before its deadline a document needs attention.
	warning     = 24 * time.Hour
	urgentShown = 5
)

// unfiled is a table of deadlines in JSON.
type unfiled struct {
	Items []steps.Entry `json:"items"`
	// AsOf is missing until the ledger has been read once.
	AsOf time.Time `json:"as_of,omitzero"`
	Next string    `json:"next,omitempty"`
}

func (v views) attention(ctx context.Context) ([]console.Section, error) {
	found, err := v.surveyor.unfiled(ctx)
	now := time.Now()
	urgent := slices.DeleteFunc(slices.Clone(found.entries), func(e steps.Entry) bool { return e.FileBy.After(now.Add(warning)) })
	if err != nil || len(urgent) == 0 && !found.at.IsZero() {
		return nil, err
	}
	table := found.table(urgent, urgentShown, console.Link{Text: "List all", URL: "deadlines"},
		"These documents are overdue or due within a day, and have not reached the provider or were rejected.")
	if table.Title = "Filing deadlines"; len(urgent) > 0 {
		table.Title, table.Tone = "Close to a filing deadline", console.Warning
		table.Advice = "Get each one's run moving. Send a revision of one that was rejected, or annul it."
		if urgent[0].FileBy.Before(now) {
			table.Title, table.Tone = "Past or close to a filing deadline", console.Danger
		}
	}
	return []console.Section{table}, nil
}

func (v views) deadlines(ctx context.Context, query url.Values) (console.Page, error) {
	skip, err := number(query, "skip", 0)
	if err != nil {
		return console.Page{}, err
	}
	found, err := v.surveyor.unfiled(ctx)
	note := "Documents with a deadline that are still to be filed, the earliest first."
	if len(found.entries) == 0 {
		note = "No document with a deadline is waiting to be filed."
	} else if found.cut {
		note += " There are more than the " + humanize.Comma(maxSurveyed) + " listed."
	}
	next := console.Link{Text: "Next", URL: fmt.Sprint("deadlines?skip=", skip+pageSize)}
	table := found.table(found.entries[min(skip, int64(len(found.entries))):], pageSize, next, note)
	return console.Page{Title: "Filing deadlines", Sections: []console.Section{table}}, err
}

// table shows up to limit of a survey's entries, and more if there are others.
func (s survey) table(entries []steps.Entry, limit int, more console.Link, note string) console.Section {
	table := console.Section{Note: note, Columns: []string{"Key", "File by", "Status", "Number", "Reason"}, Name: "unfiled"}
	if s.at.IsZero() {
		table.Note = "The ledger's deadlines are still being read. Reload in a moment."
	} else if s.stale {
		table.Facts = []console.Fact{fact("Last checked", console.Cell{Time: s.at})}
	}
	list := unfiled{Items: orEmpty(entries[:min(len(entries), limit)]), AsOf: s.at}
	if len(entries) > limit {
		list.Next, table.Links = more.URL, []console.Link{more}
	}
	for _, e := range list.Items {
		table.Rows = append(table.Rows, []console.Cell{documentLink(e.Key), {Time: e.FileBy}, status(e.Status), code(e.Number), text(e.Reason)})
	}
	table.Data = list
	return table
}
