package keys_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/folio/folio/keys"
)

// Providers remember these values. If either of the next two tests fails, the
// change would duplicate invoices: fix the code, not the expectation. The digests
// and UUIDs were computed apart from this package, with Python's hashlib.

func TestHeadersNeverChange(t *testing.T) {
	x := func(n int) string { return strings.Repeat("x", n) }
	for _, c := range []struct {
		key          keys.Key
		tenant, want string
	}{
		{order, "", "pedido-1042"},
		{order.Revision(2).Child("linea-3"), "", "pedido-1042~v2/linea-3"},
		{keys.Custom("a b:c_d@e#1"), "", "a b:c_d@e#1"},
		{keys.Custom("  año 5% "), "", "%20 a%C3%B1o 5%25%20"},
		{order, "acme", "%t=acme:pedido-1042"},
		{order, "a:b\r\n\xff", "%t=a%3Ab%0D%0A%FF:pedido-1042"},
		{keys.Custom("%t=acme:pedido-1042"), "", "%25t=acme:pedido-1042"},
		{keys.Custom(x(255)), "", x(255)},
		{keys.Order(x(255)), "", "pedido-" + x(181) + "%h=30284e7093291dd34c12ccb268b8ba1e6837a74772c52a97fbe829f2d1bc57c7"},
		{keys.Custom(x(255)), "acme", "%t=acme:" + x(180) + "%h=c56c303fec59965410c94ada9555b4ff1f867ec0c2d9c27f38a2d0129bc0cad1"},
	} {
		assert.Equal(t, c.want, c.key.Header(c.tenant))
	}
}

func TestUUIDsNeverChange(t *testing.T) {
	const party = "0106:12345678"
	assert.Equal(t, "37b06a8e-39bd-546c-995a-6a4ca0874e45", order.UUID(party, "", "invoice"))
	assert.Equal(t, "044c7a56-88a7-5172-bd0c-dd4d2dfe480c", order.UUID(party, "acme", "invoice"))
	assert.Equal(t, "126d7b4b-403d-5253-8e04-ec1910e9e3cf", order.UUID(party, "", "credit-note"))
	assert.Equal(t, "4872beff-02ab-53b4-a956-72d649e4d66e", order.Revision(2).UUID(party, "", "invoice"))
	assert.Equal(t, "4c122eab-172c-5156-b431-c3694761fa1a", keys.Order("año").UUID("", "", ""))
}

func TestKeySpelledAsAnotherKeysHeaderGetsItsOwn(t *testing.T) {
	for _, header := range []string{
		order.Header("acme"),
		keys.Order("año").Header(""),
		keys.Order(strings.Repeat("x", keys.MaxLength)).Header(""),
	} {
		imitation := keys.Custom(header)
		assert.NoError(t, imitation.Err())
		assert.NotEqual(t, header, imitation.Header(""))
	}
}
