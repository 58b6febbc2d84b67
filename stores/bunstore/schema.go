package bunstore

import (
	"fmt"
	"strings"

	bundialect "github.com/uptrace/bun/dialect"
)

// Schema returns the SQL script that creates the store's tables, for use with
// [NoMigration]. Of the options, only [TablePrefix] matters.
func Schema(dialect bundialect.Name, options ...Option) (string, error) {
	return SchemaFrom(dialect, 0, options...)
}

// SchemaFrom returns the SQL script that upgrades the tables from the given
// version, which is the highest in the table folio_schema. It is empty if that
// is the version of this code. On PostgreSQL and SQLite, run it in one
// transaction.
func SchemaFrom(dialect bundialect.Name, version int, options ...Option) (string, error) {
	d, err := newDatabase(dialect, options)
	if err != nil {
		return "", err
	}
	if version < 0 || version > schemaVersion {
		return "", fmt.Errorf("bunstore: there is no script from version %d of the schema: this code knows 0 to %d", version, schemaVersion)
	}
	statements := d.dialect.syntax().script(version)
	if len(statements) == 0 {
		return "", nil
	}
	return d.named(strings.Join(statements, ";\n\n") + ";\n"), nil
}

// script returns the migrations after a version. Each ends by recording its
// own, so one that is cut short does not count.
func (x *syntax) script(from int) (statements []string) {
	types := strings.NewReplacer(x.types...)
	for version := from + 1; version <= schemaVersion; version++ {
		for _, a := range migrations[version-1] {
			statements = append(statements, types.Replace(a.statement(x)))
		}
		if version == schemaVersion && x.routines != nil {
			statements = append(statements, x.routines(from)...)
		}
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (version) VALUES (%d)", versionTable, version))
	}
	return statements
}

// alteration is one statement of a migration. On MySQL it may be run again
// after it has taken effect, so it must then do nothing, or fail in a way that
// syntax.repeated knows.
type alteration interface{ statement(x *syntax) string }

type table struct {
	name, columns string
	// layout names the table's storage options.
	layout string
}

func (t table) statement(*syntax) string {
	return fmt.Sprintf("CREATE TABLE %s (%s\n)%s", t.name, t.columns, t.layout)
}

type index struct {
	name, table, columns string
	// sparse names a column whose NULLs need no entry.
	sparse string
}

func (i index) statement(x *syntax) string {
	statement := fmt.Sprintf("CREATE INDEX %s ON %s (%s)", i.name, i.table, i.columns)
	if i.sparse != "" && x.partialIndexes {
		statement += " WHERE " + i.sparse + " IS NOT NULL"
	}
	return statement
}

// newColumn adds one. With no default or a constant one, no database rewrites the
// table for it.
type newColumn struct{ table, definition string }

func (c newColumn) statement(*syntax) string {
	return fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s", c.table, c.definition)
}

// rename gives a column another name. The old one must never be used again.
type rename struct{ table, from, to string }

func (r rename) statement(*syntax) string {
	return fmt.Sprintf("ALTER TABLE %s RENAME COLUMN %s TO %s", r.table, r.from, r.to)
}

func tableNames() (names []string) {
	for _, migration := range migrations {
		for _, a := range migration {
			if t, ok := a.(table); ok {
				names = append(names, t.name)
			}
		}
	}
	return names
}
