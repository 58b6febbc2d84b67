package saga_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/memory"
)

// echo passes its input through a step, a wait and the run's result.
func echo[T any]() *saga.Saga[T, T] {
	same := saga.Step[T, T]{Name: "same", Do: func(_ context.Context, _ *saga.Call, in T) (T, error) { return in, nil }}
	return saga.Define("echo", func(T) keys.Key { return order }, func(r *saga.Run, in T) (T, error) {
		out, err := same.Call(r, in)
		if err != nil {
			return out, err
		}
		return out, r.Sleep("replay", time.Second)
	})
}

func TestValuesAreExactAfterAReplay(t *testing.T) {
	type value struct {
		Big                  int64
		Consecutivo, Amount  string
		Number               json.Number
		Raw                  json.RawMessage
		Loose                map[string]any
		Nil, Empty           []int
		Zero                 *int
		Blank                *string `json:",omitempty"`
		Bytes                []byte
		Wait                 time.Duration
		Key                  keys.Key
		Quotes, Again, Third string
	}
	long := string(bytes.Repeat([]byte(`"ñ\`), 500))
	in := value{
		Big: 9007199254740993, Consecutivo: "00100001010000000042", Amount: "0.10", Number: "0.10",
		Raw: json.RawMessage(`{"n":9007199254740993}`), Loose: map[string]any{"n": json.Number("9007199254740993"), "l": []any{json.Number("1.50"), "x"}},
		Empty: []int{}, Zero: new(0), Blank: new(""), Bytes: []byte{0, 0xff}, Wait: time.Hour, Key: order.Revision(2),
		Quotes: long, Again: long, Third: long + "\x00",
	}
	inWorld(t, func(w *world) {
		s := echo[value]()
		p := w.boot(s)
		out, err := s.Run(w.ctx, p.Engine, in)
		require.NoError(w, err)
		assert.Equal(w, in, out)

		for name, change := range map[string]func(*value){
			"an integer":   func(v *value) { v.Big-- },
			"raw JSON":     func(v *value) { v.Raw = json.RawMessage(`{"n":9007199254740992}`) },
			"a nil":        func(v *value) { v.Zero = nil },
			"a map's zero": func(v *value) { v.Loose = map[string]any{"n": in.Loose["n"], "l": in.Loose["l"], "z": 0} },
		} {
			other := in
			change(&other)
			_, err = s.Run(w.ctx, p.Engine, other)
			assert.ErrorIs(w, err, saga.ErrConflict, name)
		}
	})
}

func TestAddingOrReorderingFieldsIsNoConflict(t *testing.T) {
	type before struct {
		ID    string
		Total int
	}
	type after struct {
		Paid  time.Time
		Total int
		Notes []string
		ID    string
	}
	inWorld(t, func(w *world) {
		old, next := echo[before](), echo[after]()
		_, err := old.Run(w.ctx, w.boot(old).Engine, before{"1042", 100})
		require.NoError(w, err)
		out, err := next.Run(w.ctx, w.boot(next).Engine, after{ID: "1042", Total: 100})
		require.NoError(w, err)
		assert.Equal(w, after{ID: "1042", Total: 100}, out)
	})
}

func TestHiddenFieldsAreRefused(t *testing.T) {
	type line struct {
		SKU   string
		price int
	}
	_, err := saga.New(saga.Config{Store: memory.New()}, echo[map[string][]*line]())
	require.ErrorContains(t, err, "line.price")
	_, err = saga.New(saga.Config{Store: memory.New()}, echo[struct{ E error }]())
	require.ErrorContains(t, err, "interface")

	inWorld(t, func(w *world) {
		s := echo[[]any]()
		p := w.boot(s)
		_, err := s.Run(w.ctx, p.Engine, []any{line{"a", 1}})
		assert.ErrorContains(w, err, "line.price")
		_, err = s.Run(w.ctx, p.Engine, []any{"caf\xe9"})
		assert.ErrorContains(w, err, "UTF-8", "or it would encode as caf\\xe8 does")
	})
}

type stamped struct {
	time.Time
	Total int
}

// ownStamp embeds a time too, but has an encoding of its own.
type ownStamp stamped

func (s ownStamp) MarshalJSON() ([]byte, error) { return json.Marshal([]any{s.Time, s.Total}) }

func TestFieldsLostByEmbeddingAreRefused(t *testing.T) {
	type Customer struct{ ID int }
	type Product struct{ ID int }
	type ambiguous struct {
		Customer
		*Product
	}
	type shadowed struct {
		Customer
		Number int `json:"ID"`
	}
	type apart struct {
		Customer `json:"customer"`
		Product
	}
	for want, sagas := range map[string][]saga.Definition{
		"JSON name ID":               {echo[ambiguous](), echo[[]shadowed]()},
		"other fields would be lost": {echo[stamped](), echo[struct{ stamped }]()},
		"":                           {echo[apart](), echo[ownStamp](), echo[struct{ time.Time }]()},
	} {
		for _, s := range sagas {
			if _, err := saga.New(saga.Config{Store: memory.New()}, s); want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, want)
			}
		}
	}
}

func TestAnUnstorableResultParksWithoutRepeating(t *testing.T) {
	inWorld(t, func(w *world) {
		s := define("s", func(r *saga.Run, in string) (float64, error) {
			return saga.Step[string, float64]{Name: "rate", Do: func(context.Context, *saga.Call, string) (float64, error) {
				w.did("rate")
				return math.NaN(), nil
			}}.Call(r, in)
		})
		cause := parked(w, w.boot(s), s, "bad_value")
		assert.True(w, cause.Unknown)
		assert.Contains(w, cause.Message, "NaN")
		w.pass(time.Hour)
		assert.Len(w, w.log(), 1)
	})
}

func TestValuesPastALimitAreRefusedWithoutACopy(t *testing.T) {
	type node struct {
		Body []byte
		Next *node
	}
	s := echo[*node]()
	e, err := saga.New(saga.Config{Store: memory.New()}, s)
	require.NoError(t, err)
	cycle := &node{}
	cycle.Next = cycle
	huge := &node{Body: make([]byte, 200<<20)}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = s.Run(t.Context(), e, huge)
	assert.ErrorIs(t, err, saga.ErrTooLarge)
	assert.ErrorContains(t, err, "48 MiB")
	_, err = s.Run(t.Context(), e, cycle)
	assert.ErrorContains(t, err, "deeper than 100")
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20))
}

func TestADocumentIsStoredOnceWhateverItPassesThrough(t *testing.T) {
	type document struct {
		Number int
		Body   string
	}
	inWorld(t, func(w *world) {
		body := string(bytes.Repeat([]byte("<Invoice/>"), 300_000))
		post := saga.Step[document, int]{Name: "post", Do: func(_ context.Context, call *saga.Call, d document) (int, error) {
			if call.Attempt < 5 {
				return 0, errLost
			}
			return len(d.Body), nil
		}}
		s := saga.Define("s", func(document) keys.Key { return order }, func(r *saga.Run, d document) (int, error) {
			return post.Call(r, document{Number: 7, Body: d.Body})
		})
		p := w.boot(s)
		size, err := s.Run(w.ctx, p.Engine, document{Body: body})
		require.NoError(w, err)
		assert.Equal(w, len(body), size)

		entries, err := w.store.Journal(w.ctx, w.inspect(p, "s").ID, 0)
		require.NoError(w, err)
		assert.Less(w, len(bytes.Join(entries, nil)), len(body)+10_000)
	})
}

func TestARejectionTakesTheSameBranchOnReplay(t *testing.T) {
	errNoStock := saga.Reject("no_stock", nil)
	inWorld(t, func(w *world) {
		reserve := w.step("reserve", fmt.Errorf("sku 7\x00\xff: %w, %w", errNoStock, errLost))
		s := define("s", func(r *saga.Run, in string) (string, error) {
			_, err := reserve.Call(r, in)
			var cause *saga.Error
			require.ErrorAs(w, err, &cause)
			assert.ErrorIs(w, err, errNoStock)
			assert.ErrorIs(w, err, saga.ErrRejected)
			assert.NotErrorIs(w, err, saga.Reject("other", nil))
			assert.NotErrorIs(w, err, errLost, "what cannot be replayed is dropped the first time too")
			w.did(err.Error())
			return cause.Code, r.Sleep("replay", time.Second)
		})
		assert.Equal(w, "no_stock", mustRun(w, w.boot(s), s))
		log := w.log()
		require.Len(w, log, 3)
		assert.Equal(w, log[1], log[2])
	})
}

type money struct {
	Cents    int
	Currency string
}

func (m money) IsZero() bool { return m.Cents == 0 }

func TestAnIsZeroMethodHidesNoDifference(t *testing.T) {
	type priced struct{ Lines []struct{ Price money } }
	in := func(currency string) priced { return priced{[]struct{ Price money }{{money{0, currency}}}} }
	inWorld(t, func(w *world) {
		s := echo[priced]()
		p := w.boot(s)
		for range 2 {
			_, err := s.Run(w.ctx, p.Engine, in("USD"))
			require.NoError(w, err)
		}
		_, err := s.Run(w.ctx, p.Engine, in("EUR"))
		assert.ErrorIs(w, err, saga.ErrConflict)
	})
}
