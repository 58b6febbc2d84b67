package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/folio/folio/saga"
)

// Book is the numbers of one series, in one year if the series is yearly.
type Book struct {
	Series string `json:"series"`
	Year   int    `json:"year,omitzero"`
	// Last is where the counter stands.
	Last int64 `json:"last"`
}

// storedBook holds a series' name, year and seeds.
type storedBook struct {
	Series string `json:"series"`
	Year   int    `json:"year,omitzero"`
	Seeds  []span `json:"seeds,omitzero"`
}

// span is the counters above After, up to and including Through.
type span struct {
	After   int64 `json:"after"`
	Through int64 `json:"through"`
}

var storedBooks = saga.Table[storedBook]{Name: "steps.books"}

func ensureBook(tx *saga.Tx, series string, year int) error {
	_, found, err := storedBooks.Get(tx, sequence(series, year))
	if found || err != nil {
		return err
	}
	return storedBooks.Put(tx, sequence(series, year), storedBook{Series: series, Year: year})
}

// seedAt returns the seed that passed over a counter.
func (c storedBook) seedAt(counter int64) (span, bool) {
	for _, seed := range c.Seeds {
		if seed.After < counter && counter <= seed.Through {
			return seed, true
		}
	}
	return span{}, false
}

func (l Ledger) storedBook(ctx context.Context, sequence string) (storedBook, error) {
	found, err := storedBooks.Read(ctx, l.engine, sequence)
	return found[sequence], err
}

func (l Ledger) counter(ctx context.Context, sequence string) (int64, error) {
	_, last, err := l.engine.Numbers(ctx, saga.NumberQuery{Sequence: sequence})
	return last, err
}

// Books lists every series that has been used or seeded, by name and year.
func (l Ledger) Books(ctx context.Context) ([]Book, error) {
	var books []Book
	for stored, err := range storedBooks.Scan(ctx, l.engine, "", "") {
		book := Book{Series: stored.Value.Series, Year: stored.Value.Year}
		if err == nil {
			book.Last, err = l.counter(ctx, stored.Key)
		}
		if err != nil {
			return nil, err
		}
		books = append(books, book)
	}
	slices.SortFunc(books, func(a, b Book) int { return cmp.Or(cmp.Compare(a.Series, b.Series), a.Year-b.Year) })
	return books, nil
}

// Seed carries a series on from another system, so that its next counter is
// last+1. The year is that of a yearly series' counter, and otherwise 0.
//
// Repeating a seed does nothing, so it can be made on every start. Any other
// value below the counter is an error: a series never goes back.
func (l Ledger) Seed(ctx context.Context, series Series, year int, last int64) error {
	if err := series.check(); err != nil {
		return fmt.Errorf("steps: %w", err)
	}
	switch {
	case year < 0 || (year == 0) != (series.Yearly == nil):
		return fmt.Errorf("steps: series %s: a seed has a year if, and only if, its series is yearly", series.Name)
	case last < 0 || series.Last != 0 && last > series.Last:
		return fmt.Errorf("steps: series %s: the seed %d is outside its range", series.Name, last)
	case last == 0:
		return nil
	}
	name := sequence(series.Name, year)
	return l.engine.Update(ctx, func(tx *saga.Tx) error {
		// The counter is read first: a seed that moved it is then in the stored book.
		from, err := tx.Seed(name, last)
		if err != nil {
			return err
		}
		c, _, err := storedBooks.Get(tx, name)
		switch {
		case err != nil || slices.ContainsFunc(c.Seeds, func(s span) bool { return s.Through == last }):
			return err
		case from > last:
			return fmt.Errorf("steps: series %s stands at %d, and cannot go back to %d", series.Name, from, last)
		}
		return storedBooks.Put(tx, name, storedBook{Series: series.Name, Year: year, Seeds: append(c.Seeds, span{from, last})})
	})
}
