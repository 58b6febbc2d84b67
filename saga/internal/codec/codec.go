// Package codec turns users' values into JSON and back without loss, and
// refuses the values for which that cannot be done.
package codec

import (
	"crypto/sha256"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Limits of one value.
const (
	MaxSize  = 48 << 20
	MaxDepth = 100
)

// ErrTooLarge reports a value past a limit.
var ErrTooLarge = errors.New("too large")

var (
	typed = json.JoinOptions(
		json.Deterministic(true),
		json.FormatNilMapAsNull(true),
		json.FormatNilSliceAsNull(true),
		jsonv1.FormatDurationAsNano(true),
		// Under the newer meaning, omitempty would turn a pointer to "" into nil.
		jsonv1.OmitEmptyWithLegacySemantics(true),
	)
	// loose keeps every digit of a number held in an interface or a json.Number.
	loose = json.JoinOptions(typed,
		json.WithMarshalers(json.MarshalFunc(func(n stdjson.Number) ([]byte, error) { return stdjson.Marshal(n) })),
		json.WithUnmarshalers(json.JoinUnmarshalers(
			json.UnmarshalFunc(func(data []byte, n *stdjson.Number) error { return stdjson.Unmarshal(data, n) }),
			json.UnmarshalFromFunc(func(dec *jsontext.Decoder, v *any) error {
				if dec.PeekKind() != '0' {
					return errors.ErrUnsupported
				}
				raw, err := dec.ReadValue()
				*v = stdjson.Number(raw)
				return err
			}),
		)),
	)
)

func options[T any]() json.Options {
	if shapeOf(reflect.TypeFor[T]()).loose {
		return loose
	}
	return typed
}

// Check reports why values of T would not survive encoding.
func Check[T any]() error { return shapeOf(reflect.TypeFor[T]()).err }

// Encode returns the JSON of v.
func Encode[T any](v T) ([]byte, error) { return marshal(&v, false) }

func marshal[T any](v *T, omitZero bool) ([]byte, error) {
	if err := Check[T](); err != nil {
		return nil, err
	}
	// Measuring first refuses a huge value before a copy of it is made.
	room := MaxSize
	if err := measure(reflect.ValueOf(v).Elem(), &room, 0); err != nil {
		return nil, err
	}
	omit := json.OmitZeroStructFields(omitZero && !masks(reflect.ValueOf(v).Elem()))
	data, err := json.Marshal(v, options[T](), omit)
	if len(data) > MaxSize {
		return nil, errSize
	}
	return data, err
}

// Decode reads what Encode wrote.
func Decode[T any](data []byte) (T, error) {
	var v T
	err := json.Unmarshal(data, &v, options[T]())
	return v, err
}

// DecodeStrict is Decode for JSON that a person typed: a misspelt member is an error.
func DecodeStrict[T any](data []byte) (T, error) {
	var v T
	err := json.Unmarshal(data, &v, options[T](), json.RejectUnknownMembers(true))
	return v, err
}

// Fingerprint digests the meaning of a value, or fails as Encode would. The order of
// fields and map keys does not count, and neither do fields left at zero, so
// that a deploy which adds a field causes no conflict.
func Fingerprint[T any](v T) ([]byte, error) {
	data, err := marshal(&v, true)
	if err != nil {
		return nil, err
	}
	canonical := jsontext.Value(data)
	if err := canonical.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return nil, fmt.Errorf("ordering members: %w", err)
	}
	sum := sha256.Sum256(canonical)
	return sum[:], nil
}
