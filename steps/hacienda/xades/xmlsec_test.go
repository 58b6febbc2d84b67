package xades_test

import (
	"bytes"
	"encoding/pem"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides. Each check starts a process.
	for name, value := range map[string]string{"rapid.seed": "506", "rapid.checks": "30"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// xmlsec returns a verifier that shares no code with the signer.
func xmlsec(t *testing.T) (verify func(signed []byte) error) {
	program, err := exec.LookPath("xmlsec1")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("xmlsec1 is not installed")
	}
	require.NoError(t, err)
	dir := t.TempDir()
	cert, file := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "signed.xml")
	block := &pem.Block{Type: "CERTIFICATE", Bytes: taxpayer().Certificate().Raw}
	require.NoError(t, os.WriteFile(cert, pem.EncodeToMemory(block), 0o600))

	return func(signed []byte) error {
		require.NoError(t, os.WriteFile(file, signed, 0o600))
		out, err := exec.CommandContext(t.Context(), program, "--verify", "--trusted-pem", cert,
			"--enabled-reference-uris", "empty,same-doc",
			"--id-attr:Id", "http://uri.etsi.org/01903/v1.3.2#:SignedProperties", file).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s\n%s", err, out, signed)
		}
		return nil
	}
}

func TestXmlsecVerifiesSignatures(t *testing.T) {
	verify := xmlsec(t)
	for name, document := range map[string]string{
		"accents":              invoice,
		"BOM and CRLF":         "\uFEFF" + strings.ReplaceAll(invoice, "\n", "\r\n"),
		"empty root":           `<a/>`,
		"character references": `<a b="&#13;&#10;&#9;&quot;'&lt;>">x&#13;&#10;y&#xF1;&amp;&gt;"&#x1F600;</a>`,
		"multi-line attribute": "<a\r\n b='x\r\n\ty'/>",
		"CDATA":                "<a><![CDATA[<b>&#xD800; & \r\n]]]]><![CDATA[>]]></a>",
		"comments":             "<!-- a --><a><!-- b\r\n -->x<!---->y</a><!-- </a> -->\n",
		"instructions":         "<?xml-stylesheet  href='a.xsl'\r\n?>\n<?p?><a><?q r ?></a>\n<?s </a>?>",
		"prefixed root":        `<f:a xmlns:f="urn:f" xmlns:unused="urn:u"><f:b/><c/></f:a>`,
		"ds prefix taken":      `<ds:a xmlns:ds="urn:other" xmlns:xades="urn:x"><ds:Signature/></ds:a>`,
		"ds prefix declared":   `<a xmlns="urn:a" xmlns:ds="http://www.w3.org/2000/09/xmldsig#"/>`,
		"attribute order":      `<a xmlns:p="urn:2" xmlns:q="urn:1"><b p:a="" q:z="" q:a="" xml:lang="es" z=""/></a>`,
		"no default namespace": `<p:a xmlns:p="urn:p" xmlns="urn:d"><b xmlns=""><c xmlns="urn:c"><d xmlns=""/></c></b></p:a>`,
		"xml attributes":       `<a xml:lang="es" xml:space="preserve"> <b/> </a>`,
		"deepest nesting":      strings.Repeat("<a>", 64) + strings.Repeat("</a>", 64),
	} {
		signed, err := taxpayer().Sign([]byte(document), signedAt)
		require.NoError(t, err, name)
		assert.NoError(t, verify(signed), name)
	}
}

func TestSignatureSurvivesAChangeOfLineEnds(t *testing.T) {
	signed := must(taxpayer().Sign([]byte(invoice), signedAt))
	assert.NoError(t, xmlsec(t)(bytes.ReplaceAll(signed, []byte("\n"), []byte("\r\n"))))
}

func TestXmlsecFailsTamperedDocuments(t *testing.T) {
	verify := xmlsec(t)
	signed := string(must(taxpayer().Sign([]byte(invoice+"<?print copy?>"), signedAt)))
	require.NoError(t, verify([]byte(signed)))
	for old, forged := range map[string]string{
		"11300.00":           "11300.01",
		"Panadería":          "Panaderia",
		"print copy":         "print original",
		"2026-12-31T19:30":   "2026-12-30T19:30",
		"DWxin1xW":           "AAAAAAAA",
		`<ds:Reference Id="`: `<ds:Reference Id="x`,
	} {
		require.Contains(t, signed, old)
		assert.ErrorContains(t, verify([]byte(strings.Replace(signed, old, forged, 1))), "FAIL", old)
	}
}

func TestXmlsecVerifiesAnyMixOfNamespacesAndText(t *testing.T) {
	verify := xmlsec(t)
	rapid.Check(t, func(t *rapid.T) {
		document := `<p:r xmlns:p="urn:2" xmlns:q="urn:1">` + drawElement(t, 3) + `</p:r>`
		signed, err := taxpayer().Sign([]byte(document), signedAt)
		require.NoError(t, err)
		require.NoError(t, verify(signed))
	})
}

func drawElement(t *rapid.T, depth int) string {
	pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "piece") }
	text := func() string { return pick("", "ñ", "\r\n", "\t", "&#13;", "&#10;", "&amp;", ">", "'", "\u2028") }
	name := pick("a", "p:a", "q:b")
	out := "<" + name + pick("", ` xmlns=""`, ` xmlns="urn:1"`, ` xmlns="urn:d"`) +
		pick("", ` xmlns:p="urn:0"`, ` xmlns:p="urn:2"`) + pick("", ` xmlns:q="urn:3"`)
	for _, attr := range []string{"q:z", "p:k", "z", "q:k", "xml:lang", "p:a"} {
		out += pick("", " "+attr+`="`+text()+`"`)
	}
	out += ">"
	for range rapid.IntRange(0, depth).Draw(t, "children") {
		out += text() + pick("", "<!-- c -->", "<?p i?>", "<![CDATA[<]]>") + drawElement(t, depth-1)
	}
	return out + "</" + name + ">"
}
