package xades_test

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/hacienda"
	"github.com/folio/folio/steps/hacienda/xades"
	"github.com/folio/folio/steps/httpapi"
	rig "github.com/folio/folio/steps/internal/rigtest"
)

func signerNamed(name pkix.Name) *xades.Signer {
	template := &x509.Certificate{Subject: name, NotBefore: validFrom, NotAfter: validTo}
	der := must(x509.CreateCertificate(rand.Reader, template, template, taxpayerKey().Public(), taxpayerKey()))
	return must(xades.New(taxpayerKey(), must(x509.ParseCertificate(der))))
}

func TestAnotherTaxpayersCertificateCostsNoNumber(t *testing.T) {
	series := must(hacienda.NewTerminal("1-0234-0567", 1, 1)).Series(costarica.Invoice)
	own, other := signerNamed(pkix.Name{SerialNumber: "CPF-01-0234-0567"}), signerNamed(pkix.Name{SerialNumber: "CPJ-3-101-123456"})
	chosen := steps.Template[string]{SeriesFor: func(string) steps.Series { return series }}
	for _, c := range []struct {
		signer   *xades.Signer
		template steps.Template[string]
		want     string
	}{
		{own, steps.Template[string]{Series: series}, "ok"},
		{own, chosen, "ok"},
		{must(other.For("102340567")), steps.Template[string]{Series: series}, "ok"},
		{other, steps.Template[string]{Series: series}, "parked certificate_invalid"},
		{other, chosen, "rejected invalid_document"},
	} {
		client := must(httpapi.New(httpapi.Config{BaseURL: receiver(t).URL}))
		c.template.Provider = must(httpapi.Provider("api", client, httpapi.Endpoint{Route: "/", KeyLifetime: time.Hour}))
		c.template.Render = func(_ *saga.Run, _ string, doc *steps.Document) error {
			doc.Body = []byte(invoice)
			return nil
		}
		issue := steps.Issue(keys.Order, xades.Signed(c.signer, c.template)).Saga("issue")
		engine := rig.Engine(t, saga.Config{}, issue)
		_, err := issue.Run(rig.Context(t), engine, "1")
		assert.Equal(t, c.want, rig.Outcome(err))
		if err != nil {
			assert.ErrorContains(t, err, "another taxpayer")
			assert.Empty(t, must(steps.NewLedger(engine).Books(t.Context())))
		}
	}
}

const compareNames = `import javax.security.auth.x500.X500Principal;
class Compare { public static void main(String[] a) throws Exception {
	String text = java.nio.file.Files.readString(java.nio.file.Path.of(a[0]));
	System.out.print(new X500Principal(text).equals(new X500Principal(java.util.HexFormat.of().parseHex(a[1]))));
} }`

func TestTheIssuersNameKeepsEachValuesType(t *testing.T) {
	signer := signerNamed(pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{
		{Type: []int{2, 5, 4, 5}, Value: "CPJ"},
		{Type: []int{2, 5, 4, 17}, Value: "101"},
		{Type: []int{2, 5, 4, 11}, Value: asn1.RawValue{Tag: asn1.TagBMPString, Bytes: []byte{0, 'a'}}},
		{Type: []int{1, 2, 840, 113549, 1, 9, 1}, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}},
		{Type: []int{2, 5, 4, 3}, Value: "Peña, S.A."},
	}})
	signed := must(signer.Sign([]byte(invoice), signedAt))
	name := html.UnescapeString(string(regexp.MustCompile(`X509IssuerName>([^<]*)<`).FindSubmatch(signed)[1]))
	assert.Equal(t, `CN=Peña\, S.A.,1.2.840.113549.1.9.1=#1603614062,2.5.4.11=#1e020061,2.5.4.17=#1303313031,2.5.4.5=#130343504a`, name)

	t.Run("and is equal in Java", func(t *testing.T) {
		if modules, _ := exec.Command("java", "--list-modules").Output(); !regexp.MustCompile(`jdk\.compiler@(1[7-9]|[2-9]\d)`).Match(modules) {
			t.Skip("it needs a JDK, 17 or later")
		}
		source, text := filepath.Join(t.TempDir(), "Compare.java"), filepath.Join(t.TempDir(), "name")
		require.NoError(t, os.WriteFile(source, []byte(compareNames), 0o600))
		require.NoError(t, os.WriteFile(text, []byte(name), 0o600))
		assert.Equal(t, "true", string(must(exec.Command("java", source, text, hex.EncodeToString(signer.Certificate().RawIssuer)).Output())))
	})
}

func TestAP12InBERIsToldHowToConvert(t *testing.T) {
	var outer asn1.RawValue
	must(asn1.Unmarshal(must(pkcs12.Modern2023.Encode(taxpayerKey(), taxpayer().Certificate(), nil, "1234")), &outer))
	_, err := xades.LoadP12(slices.Concat([]byte{0x30, 0x80}, outer.Bytes, []byte{0, 0}), "1234")
	assert.ErrorContains(t, err, "openssl pkcs12")
}
