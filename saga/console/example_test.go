package console_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/console"
	"github.com/folio/folio/stores/memory"
)

type employee struct {
	Email, Company string
	OnCall         bool
}

// signedIn stands for the application's own sessions.
func signedIn(*http.Request) (employee, error) { return employee{}, errors.New("no session") }

func ExampleNew() {
	engine, err := saga.New(saga.Config{Store: memory.New()})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()

	authorize := func(r *http.Request) (console.Access, error) {
		user, err := signedIn(r)
		access := console.Access{User: user.Email, Tenant: user.Company, Role: console.Read}
		if user.OnCall {
			access.Role = console.Act
		}
		return access, err
	}
	handler, err := console.New(console.Config{Engine: engine, Authorize: authorize})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/ops/folio/", handler)

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/ops/folio/?format=json", nil))
	fmt.Println(response.Code, response.Body)
	// Output: 403 {"error":"You have no access to this console."}
}
