package codec

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
)

// A type that encodes or decodes itself can lose data where the encoder cannot
// see it. So its values are taken there and back, and compared.

var unmarshalers = []reflect.Type{
	reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom](), reflect.TypeFor[encoding.TextUnmarshaler](),
}

func decodesItself(t reflect.Type) bool {
	return slices.ContainsFunc(unmarshalers, reflect.PointerTo(t).Implements)
}

// picksFields reports a struct with fields of its own that its own method fills.
func picksFields(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && decodesItself(t) &&
		slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return f.IsExported() && !f.Anonymous })
}

// checkRoundTrip refuses JSON that would come back as another value.
func checkRoundTrip[T any](data []byte) error {
	v, err := Decode[T](data)
	var again []byte
	if err == nil {
		again, err = marshal(&v, false)
	}
	if err != nil || !bytes.Equal(data, again) {
		return fmt.Errorf("%s would not come back as it is; give each type that has a MarshalJSON or MarshalText the method that reads it", reflect.TypeFor[T]())
	}
	return nil
}

// checkNothingLost refuses a decoded value that lacks a member of its JSON,
// unless what the member held has gone under another name.
func checkNothingLost[T any](data []byte, v *T) error {
	again, err := marshal(v, false)
	before, beforeErr := unmarshal[any](data, false)
	after, afterErr := unmarshal[any](again, false)
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return err
	}
	names, leaves := map[string]bool{}, map[any]bool{}
	walk(after, "", func(name string, leaf any) { names[name], leaves[leaf] = true, true })
	walk(before, "", func(name string, leaf any) {
		if err == nil && !names[name] && !leaves[leaf] && !dropZeros(leaf, false) {
			err = fmt.Errorf("%w %q", json.ErrUnknownName, name)
		}
	})
	return err
}

// gainsNil reports that a decoded value has a nil field which its JSON lacks.
func gainsNil[T any](data []byte, v *T) (gains bool) {
	again, _ := marshal(v, false)
	before, _ := unmarshal[any](data, false)
	after, err := unmarshal[any](again, false)
	names := map[string]bool{}
	walk(before, "", func(name string, _ any) { names[name] = true })
	walk(after, "", func(name string, leaf any) { gains = gains || leaf == nil && !names[name] })
	return gains || err != nil
}

// walk visits each leaf of decoded JSON, with the names of the members around it.
func walk(node any, path string, visit func(path string, leaf any)) {
	switch node := node.(type) {
	case map[string]any:
		for name, member := range node {
			walk(member, path+"/"+name, visit)
		}
	case []any:
		for _, elem := range node {
			walk(elem, path, visit)
		}
	default:
		visit(path, node)
	}
}
