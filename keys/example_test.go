package keys_test

import (
	"fmt"

	"github.com/folio/folio/keys"
)

func Example() {
	key := keys.Order("1042")
	fmt.Println(key)                  // the order's invoice
	fmt.Println(key.Revision(2))      // its correction
	fmt.Println(key.Child("linea-3")) // one item of a fan-out
	fmt.Println(keys.Order(" ").Err())
	// Output:
	// pedido-1042
	// pedido-1042~v2
	// pedido-1042/linea-3
	// invalid key: order id is blank
}

func ExampleKey_Header() {
	key := keys.Sale("3", "88120")
	fmt.Println(key.Header(""))
	fmt.Println(key.Header("acme"))
	// Output:
	// caja3-venta-88120
	// %t=acme:caja3-venta-88120
}

func ExampleKey_UUID() {
	fmt.Println(keys.Order("1042").UUID("0106:12345678", "", "invoice"))
	// Output: 37b06a8e-39bd-546c-995a-6a4ca0874e45
}
