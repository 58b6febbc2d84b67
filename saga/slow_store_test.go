package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

func TestAStepThatWaitsForASlowStoreIsNotStuck(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", step{Name: "count", Local: true, Timeout: time.Second,
			Do: func(_ context.Context, call *saga.Call, _ string) (string, error) {
				for _, key := range []string{"a", "b", "c"} {
					err := call.Update(func(tx *saga.Tx) error { return saga.Table[int]{Name: "counts"}.Put(tx, key, 1) })
					if err != nil {
						return "", err
					}
				}
				return "counted", nil
			}})
		p := w.idle(saga.Config{}, s)
		p.link.around = func(_ []driver.Write, commit func() ([]driver.Applied, error)) ([]driver.Applied, error) {
			time.Sleep(9 * time.Second)
			return commit()
		}
		assert.Equal(w, "counted", mustRun(w, p, s))
	})
}
