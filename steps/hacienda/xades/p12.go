package xades

import (
	"crypto"
	"crypto/rsa"
	"errors"
	"fmt"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// maxP12Size is far above a key with its chain, which takes a few kilobytes.
const maxP12Size = 1 << 20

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
