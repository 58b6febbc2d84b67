package providertest_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/folio/folio/steps/providertest"
)

// sendInvoice stands for the code under test.
func sendInvoice(baseURL, key string) string {
	req, err := http.NewRequest(http.MethodPost, baseURL+providertest.AsterDocumentsRoute, strings.NewReader(`{"total":"100.00"}`))
	if err != nil {
		log.Fatal(err)
	}
	req.GetBody = nil // or Go's transport would resend it unseen
	req.Header.Set("Authorization", "Bearer aster_test_key")
	req.Header.Set("X-Idempotency-Key", key)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "no reply"
	}
	defer resp.Body.Close()
	return resp.Status
}

func Example() {
	aster, err := providertest.NewAster(providertest.AsterConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer aster.Close()

	aster.Inject(providertest.Fault{LoseReply: true})
	fmt.Println(sendInvoice(aster.URL, "pedido-1042"))
	fmt.Println(sendInvoice(aster.URL, "pedido-1042"))
	fmt.Println(len(aster.Requests()), "requests,", len(aster.Documents()), "document")

	aster.Advance(25 * time.Hour) // the key expires
	sendInvoice(aster.URL, "pedido-1042")
	fmt.Println(len(aster.Duplicates()), "duplicate")
	// Output:
	// no reply
	// 201 Created
	// 2 requests, 1 document
	// 1 duplicate
}

func ExampleGate() {
	ctx := context.Background()
	aster, err := providertest.NewAster(providertest.AsterConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer aster.Close()

	gate := providertest.NewGate()
	aster.Inject(providertest.Fault{StallDuring: gate})
	first := make(chan string)
	go func() { first <- sendInvoice(aster.URL, "pedido-1042") }()
	if err := gate.Wait(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(sendInvoice(aster.URL, "pedido-1042"))
	gate.Release()
	fmt.Println(<-first)
	// Output:
	// 409 Conflict
	// 201 Created
}
