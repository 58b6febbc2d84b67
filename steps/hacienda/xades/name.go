package xades

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

// attributeSET is one part of a name. encoding/asn1 knows a set by that suffix.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// keywords are the attributes that RFC 2253 names: CN, C, L, ST, STREET, O and OU.
var keywords = []string{"2.5.4.3", "2.5.4.6", "2.5.4.7", "2.5.4.8", "2.5.4.9", "2.5.4.10", "2.5.4.11"}

// distinguishedName spells a name so that Java's X500Principal, which XAdES
// verifiers compare with, reads back an equal one. Package pkix reorders a name,
// and loses the string type of a value such as an e-mail address, so all but
// plain text under a keyword is given as its own bytes.
func distinguishedName(der []byte) (string, error) {
	var name []attributeSET
	if _, err := asn1.Unmarshal(der, &name); err != nil {
		return "", err
	}
	var parts []string
	for _, set := range slices.Backward(name) {
		var attributes []string
		for _, a := range set {
			text := fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes)
			if slices.Contains(keywords, a.Type.String()) && (a.Value.Tag == asn1.TagUTF8String || a.Value.Tag == asn1.TagPrintableString) {
				text = pkix.RDNSequence{{{Type: a.Type, Value: string(a.Value.Bytes)}}}.String()
			}
			attributes = append(attributes, text)
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}
