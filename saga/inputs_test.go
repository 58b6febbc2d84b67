package saga_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

// redeployed starts a run on one input type, and resumes it on another.
func redeployed[Old, New any](w *world, in Old) (New, error) {
	old := saga.Define("s", func(Old) keys.Key { return order }, func(r *saga.Run, _ Old) (*New, error) { return nil, r.Sleep("grace", time.Hour) })
	a := w.boot(old)
	_, err := old.Start(w.ctx, a.Engine, in)
	require.NoError(w, err)
	w.pass(time.Minute)
	a.kill()
	s := saga.Define("s", func(New) keys.Key { return order }, func(r *saga.Run, in New) (New, error) { return in, r.Sleep("grace", time.Hour) })
	h, err := s.Get(w.ctx, w.boot(s).Engine, order)
	require.NoError(w, err)
	return h.Wait(w.ctx)
}

func TestStoredDataThatHasNoPlaceParks(t *testing.T) {
	type (
		before struct {
			Cents int
			Note  string
		}
		renamed struct{ AmountCents int }
		shorter struct{ Cents int }
		dropped struct {
			Cents int
			Note  json.RawMessage
		}
	)
	badValue := &saga.Error{Kind: saga.KindParked, Code: "bad_value"}
	for name, test := range map[string]func(*world){
		"at any depth": func(w *world) {
			_, err := redeployed[map[string][]*before, map[string][]*renamed](w, map[string][]*before{"lines": {{}, {Cents: 4999}}})
			require.ErrorIs(w, err, badValue)
			assert.ErrorContains(w, err, "Cents")
			assert.ErrorContains(w, err, "drop it on purpose")
		},
		"unless it holds nothing": func(w *world) {
			out, err := redeployed[before, shorter](w, before{Cents: 4999})
			require.NoError(w, err)
			assert.Equal(w, 4999, out.Cents)
		},
		"which a pointer to zero does not": func(w *world) {
			_, err := redeployed[struct{ Tax *int }, struct{ Rate *int }](w, struct{ Tax *int }{new(0)})
			require.ErrorIs(w, err, badValue)
		},
		"or is dropped on purpose": func(w *world) {
			out, err := redeployed[before, dropped](w, before{4999, "gift"})
			require.NoError(w, err)
			assert.Equal(w, 4999, out.Cents)
		},
		"in a signal": func(w *world) {
			s := define("s", func(r *saga.Run, _ string) (renamed, error) { return saga.Signal[renamed]{Name: "paid"}.Receive(r, 0) })
			p := w.boot(s)
			require.NoError(w, saga.Signal[before]{Name: "paid"}.Send(w.ctx, p.Engine, order, before{Cents: 1}))
			parked(w, p, s, "bad_value")
		},
		"in a record": func(w *world) {
			s := chain("s", step{Name: "read", Do: func(_ context.Context, call *saga.Call, _ string) (string, error) {
				return "", call.Update(func(tx *saga.Tx) error {
					_, _, err := saga.Table[renamed]{Name: "t"}.Get(tx, "k")
					return err
				})
			}})
			p := w.boot(s)
			require.NoError(w, p.Update(w.ctx, func(tx *saga.Tx) error { return saga.Table[before]{Name: "t"}.Put(tx, "k", before{Cents: 1}) }))
			assert.True(w, parked(w, p, s, "bad_value").Unknown)
		},
	} {
		t.Run(name, func(t *testing.T) { inWorld(t, test) })
	}
}

type (
	stamp     struct{ time.Time }
	localDate struct{ time.Time }
	audited   struct{ Seen time.Time }
	spelling  struct {
		audited
		At    time.Time
		Paid  *time.Time
		Lines []spelling
		Extra map[string]any
		Body  []byte
		Stamp stamp
		Day   localDate
	}
)

func (d localDate) MarshalJSON() ([]byte, error) { return json.Marshal(d.Format(time.DateOnly)) }

func (d *localDate) UnmarshalJSON(data []byte) (err error) {
	d.Time, err = time.Parse(`"`+time.DateOnly+`"`, string(data))
	return err
}

func TestOneInputHasManySpellings(t *testing.T) {
	utc := time.Date(2027, 1, 1, 1, 30, 0, 0, time.UTC)
	local := utc.In(time.FixedZone("Costa Rica", -6*3600))
	at := func(t time.Time) spelling {
		return spelling{audited: audited{t}, At: t, Paid: &t, Lines: []spelling{{At: t}}, Extra: map[string]any{"at": t}, Stamp: stamp{t}}
	}
	for name, c := range map[string]struct {
		first, second spelling
		same          bool
	}{
		"zones":          {at(local), at(utc), true},
		"empty and nil":  {spelling{Lines: []spelling{{Lines: []spelling{}}}, Extra: map[string]any{}, Body: []byte{}}, spelling{Lines: []spelling{{}}}, true},
		"other instants": {at(local), at(utc.Add(time.Nanosecond)), false},
		"local dates":    {spelling{Day: localDate{local}}, spelling{Day: localDate{utc}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				shared := saga.Step[spelling, int]{Name: "shared", Key: func(spelling) keys.Key { return order },
					Do: func(context.Context, *saga.Call, spelling) (int, error) { return 1, nil }}
				a := saga.Define("a", shared.Key, func(r *saga.Run, _ spelling) (int, error) { return shared.Call(r, c.first) })
				b := saga.Define("b", shared.Key, func(r *saga.Run, _ spelling) (int, error) { return shared.Call(r, c.second) })
				p := w.boot(a, b)
				send := func(in spelling) []error {
					_, runErr := a.Run(w.ctx, p.Engine, in)
					return []error{runErr, saga.Signal[spelling]{Name: "sent"}.Send(w.ctx, p.Engine, order, in)}
				}
				require.NoError(w, errors.Join(send(c.first)...))
				_, err := p.Prune(w.ctx, 0, 1)
				require.NoError(w, err)
				_, err = b.Run(w.ctx, p.Engine, c.second)
				for _, err := range append(send(c.second), err) {
					assert.Equal(w, !c.same, errors.Is(err, saga.ErrConflict), "%v", err)
				}
			})
		})
	}
}

func TestCheckIsAskedOnlyOfANewKey(t *testing.T) {
	inWorld(t, func(w *world) {
		s, closed := chain("s", w.step("send")), errors.New("the period is closed")
		parent := define("parent", s.Call)
		p := w.boot(s, parent)
		mustRun(w, p, s)
		s.Check = func(string) error { return closed }
		assert.Equal(w, "send:1042", mustRun(w, p, s))
		assert.Equal(w, "send:1042", mustRun(w, p, parent))
		_, err := s.Run(w.ctx, p.Engine, "other")
		require.ErrorIs(w, err, closed)
		_, err = parent.Run(w.ctx, p.Engine, "other")
		require.ErrorIs(w, err, saga.ErrParked)
		assert.Len(w, w.log(), 1)
	})
}
