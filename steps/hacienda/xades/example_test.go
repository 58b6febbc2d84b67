package xades_test

import (
	"bytes"
	"errors"
	"fmt"
	"log"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/folio/folio/steps/hacienda/xades"
)

func Example() {
	// A throwaway file. In production, read the one that Hacienda issued.
	p12 := must(pkcs12.Modern2023.Encode(taxpayerKey(), taxpayer().Certificate(), nil, "1234"))

	signer, err := xades.LoadP12(p12, "1234")
	if err != nil {
		log.Fatal(err)
	}
	signed, err := signer.Sign([]byte(invoice), signedAt)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(bytes.HasSuffix(signed, []byte("</ds:Signature></FacturaElectronica>")))

	_, err = signer.Sign(signed, signedAt)
	fmt.Println(errors.Is(err, xades.ErrDocument), err)
	// Output:
	// true
	// true xades: the document cannot be signed: line 7: it is already signed
}
