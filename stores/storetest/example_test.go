package storetest_test

import (
	"testing"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/memory"
	"github.com/folio/folio/stores/storetest"
)

func TestMyStore(t *testing.T) {
	storetest.Run(t, func(t *testing.T) saga.Store {
		return memory.New() // your store, empty, with its cleanup registered on t
	})
}
