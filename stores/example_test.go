package stores_test

import (
	"context"
	"log"
	"os"

	"github.com/folio/folio/stores"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := stores.Open(ctx, os.Getenv("DATABASE")) // folio.db, postgres://… or mysql://…
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
}
