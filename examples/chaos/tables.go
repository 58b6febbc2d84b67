package main

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"

	"github.com/folio/folio/stores/bunstore"
)

// newPrefix keeps a trial apart from whatever else the database holds.
func newPrefix() string { return "chaos_" + strings.ToLower(rand.Text()[:10]) + "_" }

// dropTables removes what the store's schema made under a prefix.
func dropTables(ctx context.Context, store *bunstore.Store, prefix string) error {
	schema, err := bunstore.Schema(store.DB().Dialect().Name(), bunstore.TablePrefix(prefix))
	if err != nil {
		return err
	}
	created := regexp.MustCompile(`CREATE (TABLE|FUNCTION) (?:IF NOT EXISTS )?(` + prefix + `\w+)`)
	for _, match := range created.FindAllStringSubmatch(schema, -1) {
		if _, err := store.DB().ExecContext(ctx, "DROP "+match[1]+" "+match[2]); err != nil {
			return err
		}
	}
	return nil
}
