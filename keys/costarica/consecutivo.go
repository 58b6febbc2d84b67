package costarica

import "fmt"

// DocumentType is the kind of document that a consecutivo numbers.
type DocumentType int

// The document types, with Hacienda's codes as their values.
const (
	Invoice              DocumentType = 1  // factura electrónica
	DebitNote            DocumentType = 2  // nota de débito
	CreditNote           DocumentType = 3  // nota de crédito
	Ticket               DocumentType = 4  // tiquete electrónico
	ReceiverAccept       DocumentType = 5  // Mensaje Receptor that accepts
	ReceiverAcceptInPart DocumentType = 6  // Mensaje Receptor that accepts in part
	ReceiverReject       DocumentType = 7  // Mensaje Receptor that rejects
	PurchaseInvoice      DocumentType = 8  // factura de compra
	ExportInvoice        DocumentType = 9  // factura de exportación
	PaymentReceipt       DocumentType = 10 // recibo electrónico de pago
)

// MaxCounter is the last counter that a consecutivo can hold.
const MaxCounter int64 = 9_999_999_999

const consecutivoWidth = 20

// Consecutivo is a document's 20-digit number: branch (3), terminal (5), document
// type (2) and counter (10). It is comparable, and its zero value is no number.
type Consecutivo struct{ text string }

// NewConsecutivo builds a consecutivo. Branch 1 is the head office and terminal 1
// a single or central till. The counter runs from 1 to [MaxCounter].
func NewConsecutivo(branch, terminal int, kind DocumentType, counter int64) (Consecutivo, error) {
	switch {
	case branch < 1 || branch > 999:
		return Consecutivo{}, invalid("branch is %d, and must be from 1 to 999", branch)
	case terminal < 1 || terminal > 99_999:
		return Consecutivo{}, invalid("terminal is %d, and must be from 1 to 99999", terminal)
	}
	if err := checkNumbering(kind, counter); err != nil {
		return Consecutivo{}, err
	}
	return Consecutivo{fmt.Sprintf("%03d%05d%02d%010d", branch, terminal, kind, counter)}, nil
}

// ParseConsecutivo reads a consecutivo, ignoring spaces and hyphens. Since it may
// be another system's, any branch and terminal are accepted, zero included.
func ParseConsecutivo(s string) (Consecutivo, error) {
	text, err := compact("consecutivo", s)
	switch {
	case err != nil:
		return Consecutivo{}, err
	case len(text) != consecutivoWidth:
		return Consecutivo{}, invalid("consecutivo has %d characters, and needs %d digits", len(text), consecutivoWidth)
	case !allDigits(text):
		return Consecutivo{}, invalid("consecutivo has a letter, and takes only digits")
	}
	c := Consecutivo{text}
	if err := checkNumbering(c.Type(), c.Counter()); err != nil {
		return Consecutivo{}, err
	}
	return c, nil
}

func checkNumbering(kind DocumentType, counter int64) error {
	switch {
	case kind < Invoice || kind > PaymentReceipt:
		return invalid("document type is %d, and must be from 1 to %d", kind, PaymentReceipt)
	case counter < 1 || counter > MaxCounter:
		return invalid("counter is %d, and must be from 1 to %d", counter, MaxCounter)
	}
	return nil
}

// Branch returns the branch (sucursal).
func (c Consecutivo) Branch() int { return int(number(c.text, 0, 3)) }

// Terminal returns the terminal or point of sale.
func (c Consecutivo) Terminal() int { return int(number(c.text, 3, 8)) }

// Type returns the document type.
func (c Consecutivo) Type() DocumentType { return DocumentType(number(c.text, 8, 10)) }

// Counter returns the document's place in its series.
func (c Consecutivo) Counter() int64 { return number(c.text, 10, consecutivoWidth) }

// IsZero reports whether c is the zero value.
func (c Consecutivo) IsZero() bool { return c.text == "" }

// String returns the 20 digits, or "" for the zero value.
func (c Consecutivo) String() string { return c.text }

// MarshalText returns [Consecutivo.String].
func (c Consecutivo) MarshalText() ([]byte, error) { return []byte(c.text), nil }

// UnmarshalText is [ParseConsecutivo], except that empty text is the zero value.
func (c *Consecutivo) UnmarshalText(text []byte) error { return unmarshal(c, text, ParseConsecutivo) }
