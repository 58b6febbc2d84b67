package main

import (
	"bytes"
	_ "embed"
	"text/template"
	"time"

	"github.com/shopspring/decimal"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/steps"
)

// Order is a sale of one item, at 13% VAT.
type Order struct {
	ID      string
	Version int // of its invoice, from 1
	Buyer   string
	BuyerID string
	Item    string
	Price   decimal.Decimal
}

// Key names the order's invoice.
func (o Order) Key() keys.Key { return keys.Order(o.ID).Revision(o.Version) }

// Tax is the order's VAT.
func (o Order) Tax() decimal.Decimal { return o.Price.Mul(decimal.New(13, -2)).Round(5) }

// Total is what the buyer pays.
func (o Order) Total() decimal.Decimal { return o.Price.Add(o.Tax()) }

// Purchase is a supplier's invoice, in which the shop is the buyer.
type Purchase struct {
	Clave costarica.Clave
	Order Order
}

// page is what a template is filled from.
type page struct {
	Clave  costarica.Clave
	Number steps.Number
	Order  Order
	Cites  *citation
}

// citation is an InformacionReferencia.
type citation struct {
	steps.Reference
	Type, Code, Reason string
}

//go:embed documents.tmpl
var source string

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"text": template.HTMLEscapeString, // its escapes are XML's too
	"date": func(t time.Time) string { return t.In(costarica.Zone).Format(time.RFC3339) },
}).Parse(source))

func (p page) render(name string) ([]byte, error) {
	var xml bytes.Buffer
	err := templates.ExecuteTemplate(&xml, name, p)
	return xml.Bytes(), err
}
