package costarica

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strings"
	"time"
)

// Situacion says in what circumstances a document was made.
type Situacion int

// The situaciones, with Hacienda's codes as their values.
const (
	Normal      Situacion = 1 // made and sent in the ordinary way
	Contingency Situacion = 2 // replaces a paper contingency document
	Offline     Situacion = 3 // made without internet, and sent later
)

const (
	country       = "506"
	issuerWidth   = 12
	securityWidth = 8

	dateAt        = len(country)
	issuerAt      = dateAt + len("DDMMYY")
	consecutivoAt = issuerAt + issuerWidth
	situacionAt   = consecutivoAt + consecutivoWidth
	securityAt    = situacionAt + 1
	claveWidth    = securityAt + securityWidth
)

// Clave is a document's 50-character identity at Hacienda: 506, the date (6), the
// issuer's id (12), the consecutivo (20), the situación (1) and a security code
// (8). It is comparable, and its zero value is no clave.
type Clave struct{ text string }

// ClaveParts is what [NewClave] builds a clave from.
type ClaveParts struct {
	// IssuedAt is the instant of issue, in any zone; the clave takes its date in
	// Costa Rica. Use a stored time, such as the run's start, and not the clock,
	// so that a retry after midnight builds the same clave.
	IssuedAt time.Time
	// Issuer is the issuer's id, in any form that [ParseID] takes. On a purchase
	// invoice it is the buyer's.
	Issuer string
	// Consecutivo is the document's number.
	Consecutivo Consecutivo
	// Situacion defaults to [Normal].
	Situacion Situacion
	// SecurityCode is 8 digits from [NewSecurityCode]. It has no default: a code
	// drawn here would give the same document a new clave on every retry.
	SecurityCode string
}

// NewSecurityCode returns 8 random digits from crypto/rand, which keep a clave
// from being guessed from its neighbours. Draw it once and store it with the
// document, before the first send: another code is another clave.
func NewSecurityCode() string {
	var b [8]byte
	_, _ = rand.Read(b[:]) // documented never to fail
	// Folding 64 bits onto 10^8 codes favours none by more than 1 part in 10^11.
	return fmt.Sprintf("%08d", binary.BigEndian.Uint64(b[:])%100_000_000)
}

// NewClave builds a clave. The same parts always give the same one.
func NewClave(p ClaveParts) (Clave, error) {
	issuer, err := ParseID(p.Issuer)
	if err != nil {
		return Clave{}, fmt.Errorf("issuer: %w", err)
	}
	day := p.IssuedAt.In(Zone)
	switch {
	case p.IssuedAt.IsZero():
		return Clave{}, invalid("the time of issue is not set")
	case day.Year() < 2000 || day.Year() > 2099:
		return Clave{}, invalid("year of issue is %d, and must be from 2000 to 2099", day.Year())
	case p.Consecutivo.IsZero():
		return Clave{}, invalid("the consecutivo is not set")
	}
	situacion := cmp.Or(p.Situacion, Normal)
	if err := checkTail(p.Consecutivo.Type(), situacion, p.SecurityCode); err != nil {
		return Clave{}, err
	}
	return Clave{fmt.Sprintf("%s%s%012s%s%d%s",
		country, day.Format("020106"), issuer, p.Consecutivo, situacion, p.SecurityCode)}, nil
}

// ParseClave reads a clave, ignoring spaces and hyphens. Letters are allowed only
// in the issuer's id. They keep their case, since Hacienda's schema allows both
// and the clave must stay the one on the document.
func ParseClave(s string) (Clave, error) {
	text, err := compact("clave", s)
	if err != nil {
		return Clave{}, err
	}
	c := Clave{text}
	if err := c.check(); err != nil {
		return Clave{}, err
	}
	return c, nil
}

func (c Clave) check() error {
	switch {
	case len(c.text) != claveWidth:
		return invalid("clave has %d characters, and needs %d", len(c.text), claveWidth)
	case !allDigits(c.text[:issuerAt]) || !allDigits(c.text[consecutivoAt:]):
		return invalid("clave has a letter outside the issuer's id")
	case !strings.HasPrefix(c.text, country):
		return invalid("clave's country code is %s, and must be %s", c.text[:dateAt], country)
	case c.Date().IsZero():
		return invalid("clave's date %s is not a day, as DDMMYY", c.text[dateAt:issuerAt])
	case c.Issuer() == "":
		return invalid("clave's issuer id is all zeros")
	}
	consecutivo := c.Consecutivo()
	return cmp.Or(
		checkNumbering(consecutivo.Type(), consecutivo.Counter()),
		checkTail(consecutivo.Type(), c.Situacion(), c.SecurityCode()),
	)
}

func checkTail(kind DocumentType, situacion Situacion, securityCode string) error {
	switch {
	case ReceiverAccept <= kind && kind <= ReceiverReject:
		return invalid("document type %02d is a Mensaje Receptor, which has no clave of its own", kind)
	case situacion < Normal || situacion > Offline:
		return invalid("situación is %d, and must be 1, 2 or 3", situacion)
	case len(securityCode) != securityWidth || !allDigits(securityCode):
		return invalid("security code must be %d digits", securityWidth)
	}
	return nil
}

// Date returns the start of the day of issue, in [Zone].
func (c Clave) Date() time.Time {
	if c.IsZero() {
		return time.Time{}
	}
	// With its century, since a two-digit layout reads 69 to 99 as the 1900s.
	date := c.text[dateAt:issuerAt]
	day, _ := time.ParseInLocation("02012006", date[:4]+"20"+date[4:], Zone)
	return day
}

// Issuer returns the issuer's id, without the zeros that pad it.
func (c Clave) Issuer() string {
	return strings.TrimLeft(field(c.text, issuerAt, consecutivoAt), "0")
}

// Consecutivo returns the document's number.
func (c Clave) Consecutivo() Consecutivo {
	return Consecutivo{field(c.text, consecutivoAt, situacionAt)}
}

// Situacion returns the circumstances in which the document was made.
func (c Clave) Situacion() Situacion { return Situacion(number(c.text, situacionAt, securityAt)) }

// SecurityCode returns the last 8 digits.
func (c Clave) SecurityCode() string { return field(c.text, securityAt, claveWidth) }

// IsZero reports whether c is the zero value.
func (c Clave) IsZero() bool { return c.text == "" }

// String returns the 50 characters, or "" for the zero value.
func (c Clave) String() string { return c.text }

// MarshalText returns [Clave.String].
func (c Clave) MarshalText() ([]byte, error) { return []byte(c.text), nil }

// UnmarshalText is [ParseClave], except that empty text is the zero value.
func (c *Clave) UnmarshalText(text []byte) error { return unmarshal(c, text, ParseClave) }
