// Package xades signs electronic documents for Costa Rica's Hacienda: enveloped
// XAdES-EPES with RSA and SHA-256, under the version 4.4 signature policy.
//
// Its signatures are verified with xmlsec1. None has been sent to the live
// service.
package xades

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"time"
)

// The errors that a caller may want to tell apart. Each is returned wrapped, with
// its cause.
var (
	// ErrWrongPIN means that the PIN does not open the .p12 file.
	ErrWrongPIN = errors.New("xades: wrong PIN")
	// ErrExpired means that the certificate's validity has ended.
	ErrExpired = errors.New("xades: the certificate has expired")
	// ErrNotYetValid means that the certificate's validity has not begun.
	ErrNotYetValid = errors.New("xades: the certificate is not valid yet")
	// ErrDocument means that the XML is at fault, so signing it again cannot help.
	ErrDocument = errors.New("xades: the document cannot be signed")
)

const minKeyBits = 2048

// Signer signs documents with one taxpayer's key. It is safe for concurrent use
// if its key is. Printing, logging or marshalling it never shows the key.
type Signer struct {
	cert *x509.Certificate
	// others are the taxpayers whom it signs for, besides the certificate's.
	others []string
	// The key lives only in this closure, where reflection cannot follow, so even
	// a printer that ignores a String method cannot reach it.
	sign func(digest []byte) ([]byte, error)
}

// New returns a Signer for a key, which may be in a hardware module or a key
// service, and its certificate. The key must be the certificate's, and RSA of at
// least 2048 bits. The certificate must be valid now; who issued it is not checked.
func New(key crypto.Signer, cert *x509.Certificate) (*Signer, error) {
	if key == nil || cert == nil || len(cert.Raw) == 0 {
		return nil, errors.New("xades: a key and its parsed certificate are both required")
	}
	public, ok := key.Public().(*rsa.PublicKey)
	switch {
	case !ok:
		return nil, fmt.Errorf("xades: the key is not RSA, which Hacienda requires: it is %T", key.Public())
	case public.N.BitLen() < minKeyBits:
		return nil, fmt.Errorf("xades: the RSA key is too short: %d bits, and Hacienda requires %d", public.N.BitLen(), minKeyBits)
	case !public.Equal(cert.PublicKey):
		return nil, errors.New("xades: the key does not match the certificate")
	}
	s := &Signer{cert: cert, sign: func(digest []byte) ([]byte, error) {
		signature, err := key.Sign(rand.Reader, digest, crypto.SHA256)
		if err != nil {
			return nil, fmt.Errorf("xades: the key failed to sign: %w", err)
		}
		// A key service set to another key or padding would otherwise cost a
		// number, when Hacienda rejects the document.
		if err := rsa.VerifyPKCS1v15(public, crypto.SHA256, digest, signature); err != nil {
			return nil, fmt.Errorf("xades: the key's signature is not PKCS #1 v1.5 for this certificate: %w", err)
		}
		return signature, nil
	}}
	if err := s.Check(time.Now()); err != nil {
		return nil, err
	}
	return s, nil
}

// Check reports whether the certificate is valid at now, with [ErrExpired] or
// [ErrNotYetValid]. A certificate can expire while a process runs, so call it
// before taking a document's number.
func (s *Signer) Check(now time.Time) error {
	switch {
	case s == nil || s.cert == nil:
		return errors.New("xades: the Signer has no key: make it with New or LoadP12")
	case now.Before(s.cert.NotBefore):
		return fmt.Errorf("%w: it starts at %s, and the time is %s", ErrNotYetValid, timestamp(s.cert.NotBefore), timestamp(now))
	case now.After(s.cert.NotAfter):
		return fmt.Errorf("%w: it ended at %s, and the time is %s", ErrExpired, timestamp(s.cert.NotAfter), timestamp(now))
	}
	return nil
}

// Certificate returns the certificate that signatures carry. Do not modify it.
func (s *Signer) Certificate() *x509.Certificate { return s.cert }

// Sign returns the document with a signature as the last child of its root. The
// signing time is at, when the certificate must be valid. The same document, key
// and time always give the same bytes.
//
// The document must be UTF-8 XML 1.0 of at most [MaxSize] bytes, with no DOCTYPE
// and no signature; otherwise the error wraps [ErrDocument]. The result has the
// same content in a plain spelling: no byte-order mark, LF line ends, double
// quotes, and CDATA as escaped text. Send exactly those bytes.
func (s *Signer) Sign(xml []byte, at time.Time) ([]byte, error) {
	if err := s.Check(at); err != nil {
		return nil, err
	}
	doc, err := parse(xml)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDocument, err)
	}
	head, tail := doc.split()
	digest, err := doc.digest()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDocument, err)
	}
	signature, err := s.signature(digest, at)
	if err != nil {
		return nil, err
	}
	signature.WriteTo(head, &canonicalText)
	head.Write(tail)
	return head.Bytes(), nil
}
