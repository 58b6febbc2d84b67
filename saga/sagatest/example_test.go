package sagatest_test

import (
	"context"
	"fmt"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/sagatest"
)

// booking has two mistakes: its hold has no undo, and its charge sends a new key
// with each attempt.
func booking(api *fakeAPI) *saga.Saga[string, string] {
	hold := saga.Step[string, string]{
		Name: "hold",
		Do: func(_ context.Context, call *saga.Call, _ string) (string, error) {
			return api.do("hold", call.Key.String()), nil
		},
	}
	charge := saga.Step[string, string]{
		Name: "charge", Final: true,
		Do: func(_ context.Context, call *saga.Call, _ string) (string, error) {
			return api.do("charge", fmt.Sprint(call.Key, "-", call.Attempt)), nil
		},
	}
	return saga.Define("book", keys.Order, func(r *saga.Run, order string) (string, error) {
		if _, err := hold.Call(r, order); err != nil {
			return "", err
		}
		return charge.Call(r, order)
	})
}

func ExampleCheck() {
	err := sagatest.Check(context.Background(), func() sagatest.Case[string, string] {
		api := &fakeAPI{} // a fresh one for every scenario
		return sagatest.Case[string, string]{Saga: booking(api), Input: "1042", Effects: api.effects}
	})
	fmt.Println(err)
	// Output:
	// effect repeated: step charge took effect 2 times, not 1, under the keys ["pedido-1042/6b1934e7c2be37be-1" "pedido-1042/6b1934e7c2be37be-2"]
	// 	scenario: step charge (key pedido-1042) is repeated, as its answer is lost
	// undo missed: step hold (key pedido-1042) stays done in a run that was not completed; give it an Undo, make it Final, or name it in Case.NoUndo
	// 	scenario: step hold (key pedido-1042) is left unknown; then the run is cancelled
}
