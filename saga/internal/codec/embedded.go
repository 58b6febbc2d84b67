package codec

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// checkNames refuses a struct in which embedding gives two fields one JSON
// name. The encoder would leave out one or both without a word.
func checkNames(t reflect.Type, names map[string]bool, outer []reflect.Type) error {
	outer = append(outer, t)
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch inner := pointee(f.Type); {
		case skipped(f):
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct && !slices.Contains(outer, inner):
			if err := checkNames(inner, names, outer); err != nil {
				return err
			}
		case names[cmp.Or(name, f.Name)]:
			return fmt.Errorf("two fields of %s have the JSON name %s, so one would be lost; give each its own with a tag", outer[0], cmp.Or(name, f.Name))
		default:
			names[cmp.Or(name, f.Name)] = true
		}
	}
	return nil
}

// checkPromoted refuses a struct that encodes itself only by the method of a
// field that it embeds, such as a time.Time, as its other fields would be lost.
// Reflection cannot tell whose a method is, so it compares what the two write.
func checkPromoted(t reflect.Type) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := slices.DeleteFunc(slices.Collect(t.Fields()), skipped)
	for _, f := range fields {
		inner := pointee(f.Type)
		if !f.Anonymous || !encodesItself(inner) {
			continue
		}
		whole, part := reflect.New(t), reflect.New(inner)
		if field := whole.Elem().FieldByIndex(f.Index); f.Type != inner && field.CanSet() {
			field.Set(part)
		}
		if text := probe(whole); text == nil || !bytes.Equal(text, probe(part)) {
			continue
		}
		if len(fields) > 1 {
			return fmt.Errorf("%s is encoded as the %s that it embeds, so its other fields would be lost; give that field a name", t, f.Type)
		}
		return checkPromoted(inner)
	}
	return nil
}

// probe returns the JSON of a zero value, or nil if its type has none for it.
func probe(zero reflect.Value) []byte {
	defer func() { _ = recover() }()
	text, _ := json.Marshal(zero.Interface(), typed)
	return text
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
