package codec_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/codec"
)

type line struct{ Cents int64 }

type order struct {
	Note  *string `json:",omitempty"`
	At    time.Time
	Wait  time.Duration
	Body  []byte
	Lines []line
	Extra map[string]any
}

var noon = time.Date(2027, 1, 4, 12, 0, 0, 1, time.UTC)

func TestAValueComesBackWhole(t *testing.T) {
	for _, want := range []order{{}, {Lines: []line{}}, {
		Note: new(""), At: noon, Wait: time.Hour, Body: []byte{0, 0xff}, Lines: []line{{1<<63 - 1}},
		Extra: map[string]any{"clave": json.Number("50604012700310112345600100001010000000001199999999")},
	}} {
		data, err := codec.Encode(want)
		require.NoError(t, err)
		got, err := codec.Decode[order](data)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

type panics struct{}

func (panics) MarshalJSON() ([]byte, error) { panic("no ink") }

func refusal[T any](v T) error {
	_, err := codec.Encode(v)
	return err
}

func TestWhatWouldBeLostIsRefused(t *testing.T) {
	type loop struct{ Next *loop }
	endless := &loop{}
	endless.Next = endless
	for want, err := range map[string]error{
		"unexported field":  refusal([]struct{ cents int }{{1}}),
		"would be lost":     refusal(map[string]any{"held": struct{ cents int }{1}}),
		"no JSON form":      refusal(struct{ C chan int }{}),
		"cannot be decoded": refusal(struct{ Err error }{}),
		"invalid UTF-8":     refusal("\xff"),
		"nested deeper":     refusal(endless),
		"no ink":            refusal(panics{}),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorIs(t, refusal(strings.Repeat("x", codec.MaxSize)), driver.ErrTooLarge)
}

func TestAMemberWithNoPlaceFitsOnlyIfItHoldsNothing(t *testing.T) {
	for data, fits := range map[string]bool{
		`{"Gone":null,"Lines":[{"Cents":1,"Tax":{}}]}`: true,
		`{"Gone":0}`:                         false, // it may be the pointer that is now nil
		`{"Gone":1}`:                         false,
		`{"Lines":[{"Tax":{"Rate":"13%"}}]}`: false,
		`{"Lines":[{"Cents":"1"}]}`:          false,
	} {
		if _, err := codec.Decode[order]([]byte(data)); fits {
			assert.NoError(t, err, data)
		} else {
			assert.ErrorIs(t, err, codec.ErrMisfit, data)
		}
		_, err := codec.DecodeStrict[order]([]byte(data))
		assert.Error(t, err, data)
	}
	_, err := codec.Decode[[]line]([]byte(`[{"Cents":1,"Gone":0,"Tax":{"Rate":""}}]`))
	assert.NoError(t, err)
}

func TestInputsAreComparedByMeaning(t *testing.T) {
	stored := order{At: noon}
	fingerprint, err := codec.InputOf(stored).Fingerprint()
	require.NoError(t, err)
	data, err := codec.Encode(stored)
	require.NoError(t, err)

	type redeployed struct {
		Added int
		At    time.Time
	}
	for name, test := range map[string]struct {
		input codec.Input
		same  bool
	}{
		"another zone":        {codec.InputOf(order{At: noon.In(time.FixedZone("", -6*3600))}), true},
		"empty for nil":       {codec.InputOf(order{At: noon, Lines: []line{}, Extra: map[string]any{}}), true},
		"a new field at zero": {codec.InputOf(redeployed{At: noon}), true},
		"a new field in use":  {codec.InputOf(redeployed{1, noon}), false},
		"another instant":     {codec.InputOf(order{At: noon.Add(1)}), false},
		"a line of nothing":   {codec.InputOf(order{At: noon, Lines: []line{{}}}), false},
	} {
		assert.Equal(t, test.same, test.input.Matches(fingerprint), name)
		assert.Equal(t, test.same, test.input.Equals(data), name)
	}
}
