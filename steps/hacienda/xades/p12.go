package xades

import (
	"crypto"
	"crypto/rsa"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// maxP12Size is far above a key with its chain, which takes a few kilobytes.
const maxP12Size = 1 << 20

// berFault is how encoding/asn1 words the lengths that BER allows and DER does not.
var berFault = regexp.MustCompile(`indefinite length|non-minimal length|leading zeros in length`)

// LoadP12 returns a Signer from the contents of a taxpayer's .p12 file, of at most
// 1 MiB, and its PIN. It makes the checks of [New], and keeps neither argument.
func LoadP12(p12 []byte, pin string) (*Signer, error) {
	switch {
	case len(p12) == 0:
		return nil, errors.New("xades: the .p12 file is empty")
	case len(p12) > maxP12Size:
		return nil, fmt.Errorf("xades: the .p12 file is too large: over %d bytes", maxP12Size)
	}
	decoded, cert, chain, err := pkcs12.DecodeChain(p12, pin)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword) && pin != strings.TrimSpace(pin):
		return nil, fmt.Errorf("%w: it starts or ends with a space or a line end", ErrWrongPIN)
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return nil, fmt.Errorf("%w for this .p12 file", ErrWrongPIN)
	case err != nil && berFault.MatchString(err.Error()):
		return nil, fmt.Errorf("xades: the .p12 file is in BER, and only DER is read: convert it with "+
			"`openssl pkcs12 -legacy -in old.p12 -out both.pem` and `openssl pkcs12 -export -in both.pem -out new.p12`: %w", err)
	case err != nil:
		return nil, fmt.Errorf("xades: not a readable .p12 (PKCS #12) file: %w", err)
	}
	key, ok := decoded.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("xades: the .p12 file's key cannot sign: it is %T", decoded)
	}
	// PKCS #12 sets no order, so the authority's certificate may come first.
	for _, other := range chain {
		if public, ok := other.PublicKey.(*rsa.PublicKey); ok && public.Equal(key.Public()) && !public.Equal(cert.PublicKey) {
			cert = other
		}
	}
	return New(key, cert)
}
