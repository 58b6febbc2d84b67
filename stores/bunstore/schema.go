package bunstore

import (
	"context"
	"fmt"
	"strings"

	bundialect "github.com/uptrace/bun/dialect"
)

const (
	schemaVersion = 1
	versionTable  = "folio_schema"
)

type table struct {
	name, columns string
	// layout names the table's storage options.
	layout  string
	indexes []index
}

type index struct {
	name, columns string
	// sparse names a column whose NULLs need no entry.
	sparse string
}

// Appending to a journal changes only runs.entries, which no index holds.
var tables = []table{
	{name: "folio_runs", layout: "{busy}", columns: `
	id {id} NOT NULL PRIMARY KEY,
	ref {keybytes} NOT NULL UNIQUE,
	tenant {name} NOT NULL,
	saga {name} NOT NULL,
	business_key {key} NOT NULL,
	fingerprint {digest} NOT NULL,
	keeper {id} NOT NULL,
	state {name} NOT NULL,
	epoch {int} NOT NULL,
	entries {int} NOT NULL,
	woken {int} NOT NULL,
	due {int},
	changed_at {int},
	unknown_since {int},
	expires {int},
	prunable {int},
	summary {bytes} NOT NULL`,
		indexes: []index{
			// No tenant is NULL. The condition keeps PostgreSQL, while the table
			// is small, from planning to find an ID by reading this whole index.
			{name: "folio_runs_state", columns: "state, tenant, saga, id", sparse: "tenant"},
			{name: "folio_runs_due", columns: "saga, due", sparse: "due"},
			{name: "folio_runs_prunable", columns: "prunable", sparse: "prunable"},
		}},
	{name: "folio_journal", layout: "{wide}", columns: `
	run_id {id} NOT NULL,
	seq {int} NOT NULL,
	entry {bytes} NOT NULL,
	PRIMARY KEY (run_id, seq)`},
	{name: "folio_labels", layout: "{narrow}", columns: `
	tenant {name} NOT NULL,
	label {key} NOT NULL,
	run_id {id} NOT NULL,
	PRIMARY KEY (tenant, label, run_id)`},
	{name: "folio_records", layout: "{wide}", columns: `
	name {keybytes} NOT NULL PRIMARY KEY,
	version {int} NOT NULL,
	data {bytes} NOT NULL`},
	{name: "folio_counters", layout: "{narrow}", columns: `
	series {key} NOT NULL PRIMARY KEY,
	counter {int} NOT NULL`},
	{name: "folio_numbers", layout: "{narrow}", columns: `
	series {key} NOT NULL,
	business_key {key} NOT NULL,
	number {int} NOT NULL,
	PRIMARY KEY (series, number),
	UNIQUE (series, business_key)`},
}

// Schema returns the SQL script that creates the store's tables, for use with
// [NoMigration]. Of the options, only [TablePrefix] matters.
func Schema(dialect bundialect.Name, options ...Option) (string, error) {
	d, err := newDatabase(dialect, options)
	if err != nil {
		return "", err
	}
	return d.named(strings.Join(d.dialect.syntax().schema(), ";\n\n") + ";\n"), nil
}

// schema ends by recording the version, so that a migration that is cut short
// does not count.
func (x *syntax) schema() (statements []string) {
	version := table{name: versionTable, layout: "{narrow}", columns: "\n\tversion {int} NOT NULL PRIMARY KEY"}
	for _, t := range append([]table{version}, tables...) {
		statements = append(statements, x.create(t)...)
	}
	if x.routines != nil {
		statements = append(statements, x.routines()...)
	}
	insert := "INSERT"
	if x.inlineIndexes {
		insert = "INSERT IGNORE"
	}
	return append(statements, fmt.Sprintf("%s INTO %s (version) VALUES (%d)", insert, versionTable, schemaVersion))
}

func (x *syntax) create(t table) []string {
	var indexes []string
	for _, i := range t.indexes {
		if x.inlineIndexes {
			t.columns += fmt.Sprintf(",\n\tINDEX %s (%s)", i.name, i.columns)
			continue
		}
		statement := fmt.Sprintf("CREATE INDEX %s ON %s (%s)", i.name, t.name, i.columns)
		if i.sparse != "" {
			statement += " WHERE " + i.sparse + " IS NOT NULL"
		}
		indexes = append(indexes, statement)
	}
	if x.inlineIndexes {
		t.name = "IF NOT EXISTS " + t.name
	}
	create := strings.NewReplacer(x.types...).Replace(fmt.Sprintf("CREATE TABLE %s (%s\n)%s", t.name, t.columns, t.layout))
	return append([]string{create}, indexes...)
}

// migrate takes no lock that could outlive its process, and needs no right to
// change the schema if that is up to date.
func migrate(ctx context.Context, s *Store) error {
	if current, err := s.isCurrent(ctx); current || err != nil {
		return err
	}
	if s.noMigration {
		return fmt.Errorf("the tables %s* are missing and migration is off: create them with the script from bunstore.Schema", s.prefix)
	}
	x := s.dialect.syntax()
	err := s.transact(ctx, readAndWrite, func(ctx context.Context, tx *Store) error {
		if x.lockSchema != "" {
			if err := tx.exec(ctx, x.lockSchema); err != nil {
				return err
			}
		}
		if current, err := tx.isCurrent(ctx); current || err != nil {
			return err
		}
		return tx.exec(ctx, x.schema()...)
	})
	if err != nil {
		return fmt.Errorf("creating the tables: %w", err)
	}
	return nil
}

func (s *Store) isCurrent(ctx context.Context) (bool, error) {
	found, err := one(ctx, s, scanOne[int64], s.dialect.syntax().hasTable, s.named(versionTable))
	if found == 0 || err != nil {
		return false, err
	}
	version, err := one(ctx, s, scanOne[int64], "SELECT COALESCE(MAX(version), 0) FROM "+versionTable)
	if version > schemaVersion {
		err = fmt.Errorf("the schema is at version %d, newer than version %d of this code: upgrade Folio", version, schemaVersion)
	}
	return version == schemaVersion, err
}
