package costarica_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys/costarica"
)

func TestDocumentTypesHaveHaciendasCodes(t *testing.T) {
	for code, kind := range map[string]costarica.DocumentType{
		"01": costarica.Invoice, "02": costarica.DebitNote, "03": costarica.CreditNote, "04": costarica.Ticket,
		"05": costarica.ReceiverAccept, "06": costarica.ReceiverAcceptInPart, "07": costarica.ReceiverReject,
		"08": costarica.PurchaseInvoice, "09": costarica.ExportInvoice, "10": costarica.PaymentReceipt,
	} {
		built, err := costarica.NewConsecutivo(999, 99_999, kind, costarica.MaxCounter)
		require.NoError(t, err)
		assert.Equal(t, "99999999"+code+"9999999999", built.String())

		parsed, err := costarica.ParseConsecutivo("999-99999-" + code + " 9999999999\r\n")
		require.NoError(t, err)
		assert.Equal(t, built, parsed)
	}
}

func TestConsecutivoPartsOutOfRangeAreRefused(t *testing.T) {
	for _, c := range []struct {
		branch, terminal int
		kind             costarica.DocumentType
		counter          int64
		cause            string
	}{
		{0, 1, 1, 1, "branch"}, {1000, 1, 1, 1, "branch"},
		{1, 0, 1, 1, "terminal"}, {1, 100_000, 1, 1, "terminal"},
		{1, 1, 0, 1, "document type"}, {1, 1, 11, 1, "document type"},
		{1, 1, 1, 0, "counter"}, {1, 1, 1, -1, "counter"}, {1, 1, 1, costarica.MaxCounter + 1, "counter"},
	} {
		_, err := costarica.NewConsecutivo(c.branch, c.terminal, c.kind, c.counter)
		assert.ErrorIs(t, err, costarica.ErrInvalid)
		assert.ErrorContains(t, err, c.cause)
	}
}

func TestMalformedConsecutivosAreRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"":                     "has 0 characters",
		"100001010000000001":   "has 18 characters",
		"0010000101000000A001": "letter",
		"1.00001E+17":          `character '.'`,
		"00100001110000000001": "document type is 11",
		"00100001010000000000": "counter is 0",
	} {
		_, err := costarica.ParseConsecutivo(text)
		assert.ErrorIs(t, err, costarica.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
}

func TestAnotherSystemsTerminalZeroIsRead(t *testing.T) {
	c, err := costarica.ParseConsecutivo("00100000010000000001")
	require.NoError(t, err)
	assert.Zero(t, c.Terminal())
}
