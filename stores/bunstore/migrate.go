package bunstore

import (
	"context"
	"errors"
	"fmt"
)

// ErrOldSchema means that the tables are those of an earlier release, and that
// [NoMigration] kept them from being upgraded.
var ErrOldSchema = errors.New("the schema is that of an earlier release")

// migrate takes no lock that could outlive its process, and needs no right to
// change the schema if that is up to date.
//
// Where DDL rolls back, one process makes the whole change in one transaction.
// On MySQL every process runs each statement of the migrations that have not
// been recorded, and passes over those that have already taken effect.
func migrate(ctx context.Context, s *Store) error {
	found, err := s.version(ctx)
	switch {
	case err != nil || found == schemaVersion:
		return err
	case s.noMigration && found == 0:
		return fmt.Errorf("the tables %s* are missing and migration is off: create them with the script from bunstore.Schema", s.prefix)
	case s.noMigration:
		return fmt.Errorf("%w: the tables %s* are at version %d, this code needs %d, and migration is off:"+
			" run the script from bunstore.SchemaFrom for version %[3]d, or open the store once without NoMigration", ErrOldSchema, s.prefix, found, schemaVersion)
	}
	x := s.dialect.syntax()
	err = s.transact(ctx, readAndWrite, func(ctx context.Context, tx *Store) error {
		if x.lockSchema != "" {
			if err := tx.exec(ctx, x.lockSchema); err != nil {
				return err
			}
		}
		version, err := tx.version(ctx)
		if err != nil {
			return err
		}
		for _, statement := range x.script(version) {
			if err := tx.exec(ctx, statement); err != nil && (x.repeated == nil || !x.repeated(err)) {
				return err
			}
		}
		return nil
	})
	switch {
	case err == nil:
		return nil
	case found == 0:
		return fmt.Errorf("creating the tables: %w", err)
	default:
		return fmt.Errorf("upgrading the tables %s* from version %d to %d (bunstore.SchemaFrom prints the script, for their owner to run): %w",
			s.prefix, found, schemaVersion, err)
	}
}

// version is 0 for a database without the tables, and an error if it is newer
// than this code.
func (s *Store) version(ctx context.Context) (int, error) {
	found, err := one(ctx, s, scanOne[int], s.dialect.syntax().hasTable, s.named(versionTable))
	if found == 0 || err != nil {
		return 0, err
	}
	version, err := one(ctx, s, scanOne[int], "SELECT COALESCE(MAX(version), 0) FROM "+versionTable)
	if version > schemaVersion {
		err = fmt.Errorf("the schema is at version %d, newer than version %d of this code: upgrade Folio", version, schemaVersion)
	}
	return version, err
}
