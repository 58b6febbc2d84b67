package ledgerview_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/console"
	"github.com/folio/folio/steps/ledgerview"
	"github.com/folio/folio/stores/memory"
)

func ExamplePlugin() {
	engine, err := saga.New(saga.Config{Store: memory.New()})
	if err != nil {
		log.Fatal(err)
	}
	mux, password := http.NewServeMux(), "from the environment"

	admin, err := console.BasicAuth(console.Access{User: "admin", Role: console.Act}, password)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := console.New(console.Config{
		Engine:    engine,
		Authorize: admin,
		Plugins:   []console.Plugin{ledgerview.Plugin(engine)},
		TraceURL:  "http://localhost:16686/trace/{trace}",
	})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/ops/folio/", handler)

	request, response := httptest.NewRequest(http.MethodGet, "/ops/folio/series?format=json", nil), httptest.NewRecorder()
	request.SetBasicAuth("admin", password)
	mux.ServeHTTP(response, request)
	fmt.Println(response.Body)
	// Output: {"series":{"items":[]}}
}
