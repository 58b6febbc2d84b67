package econnect

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// ResponseStatus is what a buyer says of an invoice, as a Peppol code.
type ResponseStatus string

// The statuses of an invoice response.
const (
	Acknowledged          ResponseStatus = "AB"
	InProcess             ResponseStatus = "IP"
	UnderQuery            ResponseStatus = "UQ" // needs a reason
	ConditionallyAccepted ResponseStatus = "CA" // needs a reason
	Rejected              ResponseStatus = "RE" // needs a reason
	Accepted              ResponseStatus = "AP"
	Paid                  ResponseStatus = "PD"
)

// InvoiceResponse is a buyer's answer to a purchase invoice. Send its Body as a
// receiver message whose Refers.ID is eConnect's id of that invoice.
type InvoiceResponse struct {
	Status ResponseStatus `json:"status"`
	// Reasons maps NON, REF, LEG, REC, QUA, DEL, PRI, QTY, ITM, PAY, UNR, FIN,
	// PPD or OTH to an explanation.
	Reasons map[string]string `json:"reasons,omitempty"`
	// Actions maps NOA, PIN, NIN, CNF, CNP, CNA or OTH to what the seller should do.
	Actions map[string]string `json:"actions,omitempty"`
	Note    string            `json:"note,omitempty"`
}

// Body checks the response's codes and returns its JSON.
func (r InvoiceResponse) Body() ([]byte, error) {
	switch r.Status {
	case Acknowledged, InProcess, Accepted, Paid:
	case UnderQuery, ConditionallyAccepted, Rejected:
		if len(r.Reasons) == 0 {
			return nil, fmt.Errorf("econnect: the status %s needs a reason", r.Status)
		}
	default:
		return nil, fmt.Errorf("econnect: %q is not the status of an invoice response", r.Status)
	}
	for known, given := range map[string]map[string]string{
		"NON REF LEG REC QUA DEL PRI QTY ITM PAY UNR FIN PPD OTH": r.Reasons,
		"NOA PIN NIN CNF CNP CNA OTH":                             r.Actions,
	} {
		for code := range given {
			if !slices.Contains(strings.Fields(known), code) {
				return nil, fmt.Errorf("econnect: the code %q is none of %s", code, known)
			}
		}
	}
	return json.Marshal(r)
}
