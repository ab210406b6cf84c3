package argo

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Plainly rewords an error from decoding a resource, without Go's type names.
func Plainly(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := "a string"
	switch mismatch.Type.Kind() {
	case reflect.Slice:
		want = "a list"
	case reflect.Struct, reflect.Map:
		want = "a mapping"
	case reflect.Bool:
		want = "true or false"
	case reflect.Int64:
		want = "a number"
	}
	// The path names embedded types too.
	fields := slices.DeleteFunc(strings.Split(mismatch.Field, "."), func(f string) bool {
		return f == "" || strings.HasSuffix(f, "JSON") || f == "GitGenerator"
	})
	if prefix, _, wrapped := strings.Cut(err.Error(), ": json: "); wrapped {
		fields = slices.Insert(fields, 0, prefix)
	}
	return fmt.Errorf("%s should be %s (found: %s)", strings.Join(fields, "."), want, mismatch.Value)
}
