package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOrdersCompleteUnwindAndPark(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Regexp(t, `^pedido-1041 completed with invoice 1
  shop:   reserved coffee
  shop:   charged 42.00
  shop:   mailed buyer@example.com "Your invoice is number 1"
  ledger: invoice 1 is sent
pedido-1042 rejected and undone: .*card_declined.*
  shop:   reserved grinder
  shop:   released grinder
  ledger: no invoice, and no number used
pedido-1043 parked for an operator: .*bad_address.*
  shop:   reserved kettle
  shop:   charged 35.50
  ledger: invoice 2 is sent
$`, out.String())
}
