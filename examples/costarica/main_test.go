package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const transcript = `1. Hacienda takes an invoice, and its reply is lost
   pedido-1042 is accepted, number 00100001010000000001
   2 requests made 1 document
2. It rejects another, which a revision replaces
   step await-verdict: verdict_rejected: pedido-1043 was rejected after it arrived: la cédula del receptor no está registrada
   pedido-1043~v2 is accepted, number 00100001010000000003
3. A credit note annuls the first invoice
   pedido-1042 is annulled, number 00100001010000000001
4. A Mensaje Receptor accepts a supplier's invoice
   50601112600310165432100100001010000000087112345678 is accepted, number 00100001050000000001
The simulator's own records:
   00100001010000000001  invoice           accepted
   00100001010000000002  invoice           rejected
   00100001010000000003  invoice           accepted
   00100001030000000001  credit-note       accepted
   00100001050000000001  receiver-message  accepted
`

var schemas = map[string]string{
	"invoice-00100001010000000001.xml":          "facturaElectronica.xsd",
	"invoice-00100001010000000002.xml":          "facturaElectronica.xsd",
	"invoice-00100001010000000003.xml":          "facturaElectronica.xsd",
	"credit-note-00100001030000000001.xml":      "notaCreditoElectronica.xsd",
	"receiver-message-00100001050000000001.xml": "mensajeReceptor.xsd",
}

// tool returns a function that runs a program on a document.
func tool(t *testing.T, name string) func(document []byte, args ...string) error {
	program, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(name + " is not installed")
	}
	require.NoError(t, err)
	return func(document []byte, args ...string) error {
		cmd := exec.CommandContext(t.Context(), program, append(args, "-")...)
		cmd.Stdin = bytes.NewReader(document)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
}

func TestTheExample(t *testing.T) {
	var out strings.Builder
	dir := filepath.Join(t.TempDir(), "new")
	require.NoError(t, run(t.Context(), &out, dir))
	assert.Equal(t, transcript, out.String())
	files := map[string][]byte{}
	for name := range schemas {
		document, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		files[name] = document
	}

	t.Run("cites the rejected and the annulled invoice", func(t *testing.T) {
		assert.Regexp(t, `<TipoDocIR>10</TipoDocIR>\s*<Numero>506\d{18}00100001010000000002\d{9}<`, string(files["invoice-00100001010000000003.xml"]))
		assert.Regexp(t, `<TipoDocIR>01</TipoDocIR>\s*<Numero>506\d{18}00100001010000000001\d{9}<`, string(files["credit-note-00100001030000000001.xml"]))
	})

	t.Run("signs what xmlsec1 verifies", func(t *testing.T) {
		xmlsec := tool(t, "xmlsec1")
		verify := func(document []byte) error {
			return xmlsec(document, "--verify", "--trusted-pem", filepath.Join(dir, "cert.pem"), "--enabled-reference-uris", "empty,same-doc",
				"--id-attr:Id", "http://uri.etsi.org/01903/v1.3.2#:SignedProperties")
		}
		for name, document := range files {
			assert.NoError(t, verify(document), name)
			assert.NoError(t, verify(bytes.ReplaceAll(document, []byte("\n"), []byte("\r\n"))), "%s, saved with CRLF", name)
			assert.ErrorContains(t, verify(bytes.Replace(document, []byte("dería"), []byte("deria"), 1)), "FAIL", "%s, without one accent", name)
		}
	})

	t.Run("writes what Hacienda's schemas allow", func(t *testing.T) {
		// The schemas have no licence, so they are not in the repository.
		folder := os.Getenv("FOLIO_TEST_HACIENDA_XSD")
		if folder == "" {
			t.Skip("set FOLIO_TEST_HACIENDA_XSD to a folder with Hacienda's v4.4 schemas")
		}
		xmllint := tool(t, "xmllint")
		for name, document := range files {
			args := []string{"--noout", "--nonet", "--schema", filepath.Join(folder, schemas[name])}
			assert.NoError(t, xmllint(document, args...), name)
			assert.ErrorContains(t, xmllint(bytes.ReplaceAll(document, []byte("Clave>"), []byte("Llave>")), args...), "fails to validate")
		}
	})
}
