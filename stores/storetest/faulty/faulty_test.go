package faulty_test

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/memory"
	"github.com/folio/folio/stores/storetest"
	"github.com/folio/folio/stores/storetest/faulty"
)

func TestWithoutFaultsItIsTheStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) driver.Store { return faulty.New(memory.New(), nil) })
}

func TestNoMethodReachesTheStoreOnceCut(t *testing.T) {
	var seen string
	link := faulty.New(nil, func(_ context.Context, call *faulty.Call, do func() error) error {
		seen = call.Method
		return do()
	})
	link.Cut()
	for method := range reflect.TypeFor[driver.Store]().Methods() {
		args := []reflect.Value{reflect.ValueOf(t.Context())}
		for i := 1; i < method.Type.NumIn(); i++ {
			args = append(args, reflect.Zero(method.Type.In(i)))
		}
		results := reflect.ValueOf(link).MethodByName(method.Name).Call(args)
		assert.Equal(t, faulty.ErrCut, results[len(results)-1].Interface())
		assert.Equal(t, method.Name, seen)
	}
}

func TestAWriteStandsThoughItsAnswerIsLost(t *testing.T) {
	errLost := errors.New("lost")
	for want, afterwards := range map[error]func(*faulty.Store) error{
		errLost:       func(*faulty.Store) error { return errLost },
		faulty.ErrCut: func(link *faulty.Store) error { link.Cut(); return nil },
	} {
		var link *faulty.Store
		link = faulty.New(memory.New(), func(_ context.Context, call *faulty.Call, do func() error) error {
			if err := do(); err != nil || call.Method != "Commit" {
				return err
			}
			assert.Len(t, call.Applied, 1)
			return afterwards(link)
		})
		applied, err := link.Commit(t.Context(), []driver.Write{{Records: []driver.Record{{Key: "k"}}}})
		require.ErrorIs(t, err, want)
		assert.Nil(t, applied)

		link.Restore()
		records, err := link.Records(t.Context(), []string{"k"})
		require.NoError(t, err)
		assert.EqualValues(t, 1, records[0].Version)
	}
}
