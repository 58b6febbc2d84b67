package costarica_test

import (
	"fmt"
	"log"
	"time"

	"github.com/folio/folio/keys/costarica"
)

func ExampleNewClave() {
	issuedAt := time.Date(2027, 1, 1, 1, 30, 0, 0, time.UTC) // 31 December in Costa Rica
	securityCode := "20639723"                               // from NewSecurityCode, drawn once and stored

	consecutivo, err := costarica.NewConsecutivo(1, 1, costarica.Invoice, 42)
	if err != nil {
		log.Fatal(err)
	}
	clave, err := costarica.NewClave(costarica.ClaveParts{
		IssuedAt:     issuedAt,
		Issuer:       "3-101-123456",
		Consecutivo:  consecutivo,
		SecurityCode: securityCode,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(consecutivo)
	fmt.Println(clave)
	// Output:
	// 00100001010000000042
	// 50631122600310112345600100001010000000042120639723
}

func ExampleParseClave() {
	clave, err := costarica.ParseClave("506 010116 003101123456 00100001010000000001 1 99999999")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(clave.Date().Format(time.DateOnly), clave.Issuer(), clave.Consecutivo().Counter())
	// Output: 2016-01-01 3101123456 1
}
