package xades

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/beevik/etree"
	dsig "github.com/russellhaering/goxmldsig"

	"github.com/folio/folio/keys/costarica"
)

// The algorithms and the shape of the signature are those of the example in
// Hacienda's "Anexos y Estructuras v4.4".
const (
	xadesNamespace       = "http://uri.etsi.org/01903/v1.3.2#"
	signedPropertiesType = "http://uri.etsi.org/01903#SignedProperties"

	exclusiveC14N = string(dsig.CanonicalXML10ExclusiveAlgorithmId)
	xpathFilter   = "http://www.w3.org/TR/1999/REC-xpath-19991116"
	sha256Method  = "http://www.w3.org/2001/04/xmlenc#sha256"

	policyID     = "https://cdn.comprobanteselectronicos.go.cr/xml-schemas/Resoluci%C3%B3n_General_sobre_disposiciones_t%C3%A9cnicas_comprobantes_electr%C3%B3nicos_para_efectos_tributarios.pdf"
	policyDigest = "DWxin1xWOeI8OuWQXazh4VjLWAaCLAA954em7DMh0h8="
)

var encode = base64.StdEncoding.EncodeToString

// signature builds the ds:Signature element for a document with that digest.
func (s *Signer) signature(documentDigest []byte, at time.Time) (*etree.Element, error) {
	// Ids taken from the digest are repeatable, and cannot be in the document.
	id := "id-" + hex.EncodeToString(documentDigest[:16])
	documentID, propertiesID := id+"-document", id+"-properties"

	properties, err := s.signedProperties(propertiesID, documentID, at)
	if err != nil {
		return nil, err
	}
	propertiesDigest, err := digestOf(properties)
	if err != nil {
		return nil, err
	}

	info := element("ds:SignedInfo", "xmlns:ds", dsig.Namespace)
	add(info, "ds:CanonicalizationMethod", "Algorithm", exclusiveC14N)
	add(info, "ds:SignatureMethod", "Algorithm", dsig.RSASHA256SignatureMethod)

	reference := add(info, "ds:Reference", "Id", documentID, "URI", "")
	transforms := add(reference, "ds:Transforms")
	filter := add(transforms, "ds:Transform", "Algorithm", xpathFilter)
	add(filter, "ds:XPath").SetText("not(ancestor-or-self::ds:Signature)")
	add(transforms, "ds:Transform", "Algorithm", exclusiveC14N)
	addDigest(reference, encode(documentDigest))

	reference = add(info, "ds:Reference", "Type", signedPropertiesType, "URI", "#"+propertiesID)
	add(add(reference, "ds:Transforms"), "ds:Transform", "Algorithm", exclusiveC14N)
	addDigest(reference, encode(propertiesDigest))

	infoDigest, err := digestOf(info)
	if err != nil {
		return nil, err
	}
	value, err := s.sign(infoDigest)
	if err != nil {
		return nil, err
	}

	signature := element("ds:Signature", "xmlns:ds", dsig.Namespace, "Id", id)
	signature.AddChild(info)
	add(signature, "ds:SignatureValue", "Id", id+"-value").SetText(encode(value))
	add(add(add(signature, "ds:KeyInfo"), "ds:X509Data"), "ds:X509Certificate").SetText(encode(s.cert.Raw))
	add(add(signature, "ds:Object"), "xades:QualifyingProperties", "xmlns:xades", xadesNamespace, "Target", "#"+id).
		AddChild(properties)
	return signature, nil
}

// signedProperties binds the signature to a time, a certificate and the policy.
func (s *Signer) signedProperties(id, documentID string, at time.Time) (*etree.Element, error) {
	issuer, err := distinguishedName(s.cert.RawIssuer)
	if err != nil {
		return nil, fmt.Errorf("xades: reading the certificate's issuer: %w", err)
	}
	properties := element("xades:SignedProperties", "xmlns:xades", xadesNamespace, "xmlns:ds", dsig.Namespace, "Id", id)
	signed := add(properties, "xades:SignedSignatureProperties")
	add(signed, "xades:SigningTime").SetText(timestamp(at))

	cert := add(add(signed, "xades:SigningCertificate"), "xades:Cert")
	certDigest := sha256.Sum256(s.cert.Raw)
	addDigest(add(cert, "xades:CertDigest"), encode(certDigest[:]))
	serial := add(cert, "xades:IssuerSerial")
	add(serial, "ds:X509IssuerName").SetText(issuer)
	add(serial, "ds:X509SerialNumber").SetText(s.cert.SerialNumber.String())

	policy := add(add(signed, "xades:SignaturePolicyIdentifier"), "xades:SignaturePolicyId")
	add(add(policy, "xades:SigPolicyId"), "xades:Identifier").SetText(policyID)
	addDigest(add(policy, "xades:SigPolicyHash"), policyDigest)

	format := add(add(properties, "xades:SignedDataObjectProperties"), "xades:DataObjectFormat", "ObjectReference", "#"+documentID)
	add(format, "xades:MimeType").SetText("text/xml")
	return properties, nil
}

// digestOf digests a part of the signature. Each part declares its own prefixes,
// and exclusive canonicalisation ignores its surroundings, so it can be digested
// before it has any.
func digestOf(part *etree.Element) ([]byte, error) {
	digest, err := document{root: part.Copy()}.digest()
	if err != nil {
		return nil, fmt.Errorf("xades: canonicalising %s: %w", part.Tag, err)
	}
	return digest, nil
}

func timestamp(t time.Time) string { return t.In(costarica.Zone).Format(time.RFC3339) }

// element makes an element whose attributes are given as name, value, name, value.
func element(tag string, attrs ...string) *etree.Element {
	el := etree.NewElement(tag)
	for i := 0; i < len(attrs); i += 2 {
		el.CreateAttr(attrs[i], attrs[i+1])
	}
	return el
}

func add(parent *etree.Element, tag string, attrs ...string) *etree.Element {
	el := element(tag, attrs...)
	parent.AddChild(el)
	return el
}

func addDigest(parent *etree.Element, value string) {
	add(parent, "ds:DigestMethod", "Algorithm", sha256Method)
	add(parent, "ds:DigestValue").SetText(value)
}
