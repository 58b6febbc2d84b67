package postgres_test

import (
	"testing"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/storetest"
	"github.com/folio/folio/stores/storetest/testdb"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) saga.Store { return testdb.New(t, testdb.Postgres).Store })
}
