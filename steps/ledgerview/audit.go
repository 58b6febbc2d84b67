package ledgerview

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/console"
	"github.com/folio/folio/steps"
)

// checkedAtOnce is how many numbers one page of exceptions reads.
const checkedAtOnce = 1000

func auditURL(book steps.Book) string {
	link := "audit?series=" + url.QueryEscape(book.Series)
	if book.Year != 0 {
		link += "&year=" + strconv.Itoa(book.Year)
	}
	return link
}

type bookList struct {
	Items []steps.Book `json:"items"`
	Next  string       `json:"next,omitempty"`
}

func (v views) series(ctx context.Context, query url.Values) (console.Page, error) {
	skip, err := number(query, "skip", 0)
	if err != nil {
		return console.Page{}, err
	}
	books, err := v.ledger.Books(ctx)
	table := console.Section{Columns: []string{"Series", "Year", "Counter", ""}, Name: "series"}
	if len(books) == 0 {
		table.Note = "No series has given out a number yet."
	}
	list := bookList{Items: orEmpty(books[min(skip, int64(len(books))):])}
	if len(list.Items) > pageSize {
		list.Items, list.Next = list.Items[:pageSize], fmt.Sprint("series?skip=", skip+pageSize)
		table.Links = []console.Link{{Text: "Next", URL: list.Next}}
	}
	for _, book := range list.Items {
		year := "–"
		if book.Year != 0 {
			year = strconv.Itoa(book.Year)
		}
		table.Rows = append(table.Rows, []console.Cell{
			{Text: book.Series, URL: auditURL(book)}, text(year), text(humanize.Comma(book.Last)),
			{Text: "Exceptions", URL: auditURL(book) + "&only=exceptions"},
		})
	}
	table.Data = list
	return console.Page{Title: "Series", Sections: []console.Section{table}}, err
}

// stretch is the part of a book's audit that one page has checked.
type stretch struct {
	Book        steps.Book   `json:"book"`
	After       int64        `json:"after"`
	Through     int64        `json:"through"`
	Unexplained int64        `json:"unexplained"`
	Lines       []steps.Line `json:"lines"`
	Next        string       `json:"next,omitempty"`
}

// audit shows a stretch of a book, by default its end.
func (v views) audit(ctx context.Context, query url.Values) (page console.Page, err error) {
	book, err := v.book(ctx, query)
	if err != nil {
		return page, err
	}
	exceptions := query.Get("only") == "exceptions"
	here, other, reach := auditURL(book), console.Link{Text: "Only exceptions", URL: auditURL(book) + "&only=exceptions"}, int64(pageSize)
	if exceptions {
		here, other, reach = other.URL, console.Link{Text: "Every number", URL: here}, checkedAtOnce
	}
	from := func(after int64) string { return here + "&after=" + strconv.FormatInt(max(after, 0), 10) }
	s := stretch{Book: book, Lines: []steps.Line{}}
	if s.After, err = number(query, "after", max(book.Last-reach, 0)); err != nil {
		return page, err
	}
	s.Through = s.After
	var read int64
	for line, err := range v.ledger.Audit(ctx, book, s.After) {
		if err != nil {
			return page, err
		}
		if read++; read > reach || len(s.Lines) == pageSize {
			s.Next = from(s.Through)
			break
		}
		if s.Through = max(s.Through, line.Through); line.Status == steps.Unexplained {
			s.Unexplained += line.Through - line.Counter + 1
		}
		if !exceptions || !slices.Contains([]steps.Status{steps.Sent, steps.Accepted, steps.Seeded}, line.Status) {
			s.Lines = append(s.Lines, line)
		}
	}

	table := s.table(exceptions)
	table.Links = []console.Link{other}
	if s.After > 0 {
		table.Links = append(table.Links, console.Link{Text: "First", URL: from(0)}, console.Link{Text: "Previous", URL: from(s.After - reach)})
	}
	if s.Next != "" {
		table.Links = append(table.Links, console.Link{Text: "Next", URL: s.Next})
	}
	page = console.Page{Title: "Audit of " + book.Series, Sections: []console.Section{table}}
	if book.Year != 0 {
		page.Title += ", " + strconv.Itoa(book.Year)
	}
	return page, nil
}

func (v views) book(ctx context.Context, query url.Values) (steps.Book, error) {
	year, err := number(query, "year", 0)
	if err != nil {
		return steps.Book{}, err
	}
	books, err := v.ledger.Books(ctx)
	if err != nil {
		return steps.Book{}, err
	}
	for _, book := range books {
		if book.Series == query.Get("series") && int64(book.Year) == year {
			return book, nil
		}
	}
	return steps.Book{}, fmt.Errorf("%w: there is no such series, or none in that year", saga.ErrNotFound)
}

func (s stretch) table(exceptions bool) console.Section {
	checked := "numbers " + numbers(s.After+1, s.Through)
	table := console.Section{
		Title: "All of " + checked + " are explained", Tone: console.Good,
		Note:    "The counter stands at " + humanize.Comma(s.Book.Last) + ".",
		Columns: []string{"Counter", "Status", "Number", "Key", "Reason"}, Name: "audit", Data: s,
	}
	switch {
	case s.Unexplained > 0:
		table.Title, table.Tone = "Unexplained: "+humanize.Comma(s.Unexplained)+" of "+checked, console.Danger
		table.Advice = "Read each reason. Annul a document that a late verdict has put in force, and restore lost or edited rows from a backup."
	case s.Through == s.After:
		table.Title, table.Tone = "There are no numbers here", ""
	case s.Through == s.After+1:
		table.Title = "Number " + humanize.Comma(s.Through) + " is explained"
	}
	if exceptions {
		table.Note += " Numbers that were sent, accepted or seeded are left out."
	}
	for _, line := range s.Lines {
		key := documentLink(line.Key)
		if line.Status == steps.Unexplained && line.Number == "" { // it may have no document
			key.URL = ""
		}
		table.Rows = append(table.Rows, []console.Cell{text(numbers(line.Counter, line.Through)), status(line.Status), code(line.Number), key, text(line.Reason)})
	}
	return table
}

func numbers(from, through int64) string {
	if from == through {
		return humanize.Comma(from)
	}
	return humanize.Comma(from) + "–" + humanize.Comma(through)
}
