package main

import (
	"context"
	"fmt"
	"log"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/stores"
)

// auditLine is what audit prints for a number. Scripts rely on all four fields.
type auditLine struct {
	Series string       `json:"series"`
	Number int64        `json:"number"`
	Key    string       `json:"key"`
	Status steps.Status `json:"status"`
}

func audit(ctx context.Context, args []string) error {
	f := newFlags("audit", "--db DB")
	db := f.String("db", "", "the `database`: "+stores.Usage)
	if err := f.parseAlone(args, "db"); err != nil {
		return err
	}
	out := jsonLines()
	return readable(ctx, *db, func(location string) error {
		return inspect(ctx, location, func(engine *saga.Engine) error {
			return auditAll(ctx, steps.NewLedger(engine), func(l auditLine) error { return out.Encode(l) })
		})
	})
}

// auditAll gives each number to emit, and returns a shortfall if any is unexplained.
func auditAll(ctx context.Context, ledger steps.Ledger, emit func(auditLine) error) error {
	books, err := ledger.Books(ctx)
	if err != nil {
		return err
	}
	var unexplained int64
	for _, book := range books {
		series := book.Series
		if book.Year != 0 {
			series = fmt.Sprintf("%s/%d", series, book.Year)
		}
		for l, err := range ledger.Audit(ctx, book, 0) {
			if l.Status == steps.Unexplained {
				unexplained += l.Through - l.Counter + 1
				log.Printf("series %s, from %d to %d: %s", series, l.Counter, l.Through, l.Reason)
			}
			for n := l.Counter; err == nil && n <= l.Through; n++ {
				if err = ctx.Err(); err == nil {
					err = emit(auditLine{series, n, l.Key.Base().String(), l.Status})
				}
			}
			if err != nil {
				return err
			}
		}
	}
	if unexplained > 0 {
		return shortfall{fmt.Errorf("unexplained numbers: %d", unexplained)}
	}
	return nil
}

// inspect gives use an engine with no sagas on a database that must exist.
func inspect(ctx context.Context, location string, use func(*saga.Engine) error) error {
	store, err := openExisting(ctx, location)
	if err != nil {
		return err
	}
	defer store.Close()
	engine, err := saga.New(saga.Config{Store: store})
	if err != nil {
		return err
	}
	defer func() { _ = within(reportGrace, engine.Stop) }()
	return use(engine)
}
