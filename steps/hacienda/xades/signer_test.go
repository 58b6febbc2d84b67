package xades_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/folio/folio/steps/hacienda/xades"
)

var (
	validFrom = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	validTo   = time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC)
	signedAt  = time.Date(2027, 1, 1, 1, 30, 0, 0, time.UTC)

	taxpayerKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })
	otherKey    = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })
	taxpayer    = sync.OnceValue(func() *xades.Signer {
		return must(xades.New(taxpayerKey(), certify(taxpayerKey(), validFrom, validTo)))
	})
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func certify(key crypto.Signer, from, to time.Time) *x509.Certificate {
	template := &x509.Certificate{
		SerialNumber: new(big.Int).Lsh(big.NewInt(1), 70),
		// In an order that pkix.Name would not choose.
		Subject: pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{
			{Type: []int{2, 5, 4, 3}, Value: "Compañía & Hijos, S.A."},
			{Type: []int{2, 5, 4, 6}, Value: "CR"},
		}},
		NotBefore: from, NotAfter: to, KeyUsage: x509.KeyUsageDigitalSignature,
	}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
}

func TestP12FilesLoadInOldAndNewFormats(t *testing.T) {
	cert, authority := taxpayer().Certificate(), certify(otherKey(), validFrom, validTo)
	want := must(taxpayer().Sign([]byte(invoice), signedAt))
	for name, p12 := range map[string][]byte{
		"AES":             must(pkcs12.Modern2023.Encode(taxpayerKey(), cert, nil, "1234")),
		"RC2":             must(pkcs12.LegacyRC2.Encode(taxpayerKey(), cert, []*x509.Certificate{authority}, "1234")),
		"authority first": must(pkcs12.LegacyDES.Encode(taxpayerKey(), authority, []*x509.Certificate{cert}, "1234")),
	} {
		signer, err := xades.LoadP12(p12, "1234")
		require.NoError(t, err, name)
		assert.Equal(t, want, must(signer.Sign([]byte(invoice), signedAt)), name)

		_, err = xades.LoadP12(p12, "4321")
		require.ErrorIs(t, err, xades.ErrWrongPIN, name)
		assert.NotContains(t, err.Error(), "4321")

		_, err = xades.LoadP12(p12, "1234\n")
		assert.ErrorIs(t, err, xades.ErrWrongPIN, name)
		assert.ErrorContains(t, err, "line end", name)
	}
}

func TestOtherFilesAreNotBlamedOnThePIN(t *testing.T) {
	for cause, file := range map[string][]byte{
		"empty":               nil,
		"too large":           make([]byte, 2<<20),
		"not a readable .p12": taxpayer().Certificate().Raw,
	} {
		_, err := xades.LoadP12(file, "1234")
		assert.ErrorContains(t, err, cause)
		assert.NotErrorIs(t, err, xades.ErrWrongPIN)
	}
}

func TestUnusableKeysAreRefusedAtConstruction(t *testing.T) {
	curve := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	short := must(rsa.GenerateKey(rand.Reader, 1024))
	for cause, c := range map[string]struct {
		key  crypto.Signer
		cert *x509.Certificate
	}{
		"not RSA":              {curve, certify(curve, validFrom, validTo)},
		"too short: 1024 bits": {short, certify(short, validFrom, validTo)},
		"does not match":       {otherKey(), taxpayer().Certificate()},
		"a key and":            {nil, taxpayer().Certificate()},
		"both required":        {taxpayerKey(), nil},
	} {
		_, err := xades.New(c.key, c.cert)
		assert.ErrorContains(t, err, cause)
	}
	_, err := new(xades.Signer).Sign([]byte(invoice), signedAt)
	assert.ErrorContains(t, err, "has no key")
}

func TestCertificateOutOfDateIsRefusedAtConstruction(t *testing.T) {
	expired := certify(taxpayerKey(), validFrom, validFrom.AddDate(0, 0, 2))
	_, err := xades.LoadP12(must(pkcs12.Modern2023.Encode(taxpayerKey(), expired, nil, "1234")), "1234")
	assert.ErrorIs(t, err, xades.ErrExpired)
	assert.ErrorContains(t, err, "ended at 2020-01-02T18:00:00-06:00")

	_, err = xades.New(taxpayerKey(), certify(taxpayerKey(), validTo.AddDate(-1, 0, 0), validTo))
	assert.ErrorIs(t, err, xades.ErrNotYetValid)
}

func TestCertificateMustBeValidWhenSigning(t *testing.T) {
	for at, want := range map[time.Time]error{
		validFrom.Add(-time.Second): xades.ErrNotYetValid,
		validFrom:                   nil,
		validTo:                     nil,
		validTo.Add(time.Second):    xades.ErrExpired,
	} {
		assert.ErrorIs(t, taxpayer().Check(at), want)
		_, err := taxpayer().Sign([]byte(invoice), at)
		assert.ErrorIs(t, err, want)
	}
}

// keyService stands for a key that is kept elsewhere.
type keyService func(digest []byte) ([]byte, error)

func (keyService) Public() crypto.PublicKey { return taxpayerKey().Public() }

func (sign keyService) Sign(_ io.Reader, digest []byte, _ crypto.SignerOpts) ([]byte, error) {
	return sign(digest)
}

func TestKeyServiceFailuresAreNotBlamedOnTheDocument(t *testing.T) {
	signWith := func(service keyService) error {
		_, err := must(xades.New(service, taxpayer().Certificate())).Sign([]byte(invoice), signedAt)
		assert.NotErrorIs(t, err, xades.ErrDocument)
		return err
	}
	assert.NoError(t, signWith(func(digest []byte) ([]byte, error) {
		return rsa.SignPKCS1v15(nil, taxpayerKey(), crypto.SHA256, digest)
	}))
	offline := errors.New("offline")
	assert.ErrorIs(t, signWith(func([]byte) ([]byte, error) { return nil, offline }), offline)
	assert.ErrorContains(t, signWith(func(digest []byte) ([]byte, error) {
		return rsa.SignPSS(rand.Reader, taxpayerKey(), crypto.SHA256, digest, nil)
	}), "not PKCS #1 v1.5")
}

// plainKey is a key that would show wherever a printer could reach it.
type plainKey struct {
	crypto.Signer
	Secret string
}

func TestKeyIsNeverPrintedOrMarshalled(t *testing.T) {
	signer := must(xades.New(plainKey{taxpayerKey(), "s3cret"}, taxpayer().Certificate()))
	var out bytes.Buffer
	for _, value := range []any{signer, *signer, struct{ hidden xades.Signer }{*signer}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%d"} {
			fmt.Fprintf(&out, verb, value)
		}
		out.Write(must(json.Marshal(value)))
		slog.New(slog.NewTextHandler(&out, nil)).Info("loaded", "signer", value)
	}
	assert.NotContains(t, out.String(), "s3cret")
	assert.NotContains(t, out.String(), taxpayerKey().D.String())
}
