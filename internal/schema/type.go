// Package schema describes the Go types of keys and states as plain data, so
// that a checkpoint can be read without the job's code and checked against
// newer code.
package schema

import (
	"fmt"
	"strings"
)

// Kind is the shape of a type. Its values are stored in checkpoints and never
// change.
type Kind string

// The kinds. Go's int and uint are Int and Uint of 64 bits on every platform.
const (
	Bool    Kind = "bool"
	Int     Kind = "int"
	Uint    Kind = "uint"
	Float   Kind = "float"
	Complex Kind = "complex"
	String  Kind = "string"
	Time    Kind = "time" // time.Time
	Addr    Kind = "addr" // netip.Addr in a key
	Array   Kind = "array"
	Slice   Kind = "slice"
	Map     Kind = "map"
	Pointer Kind = "pointer"
	Struct  Kind = "struct"
	Custom  Kind = "custom" // a type that encodes itself
	Ref     Kind = "ref"    // stands for the type that has the same ID
)

// Type describes a Go type. It holds no type names, except for Custom types,
// whose name is all that is known of them. It survives encoding/json and
// msgpack. The zero Type describes nothing.
type Type struct {
	Kind   Kind    `json:"kind" msgpack:"kind"`
	Bits   int     `json:"bits,omitempty" msgpack:"bits,omitempty"`     // numbers
	Len    int     `json:"len,omitempty" msgpack:"len,omitempty"`       // Array
	Key    *Type   `json:"key,omitempty" msgpack:"key,omitempty"`       // Map
	Elem   *Type   `json:"elem,omitempty" msgpack:"elem,omitempty"`     // Array, Slice, Map, Pointer
	Fields []Field `json:"fields,omitempty" msgpack:"fields,omitempty"` // Struct
	Name   string  `json:"name,omitempty" msgpack:"name,omitempty"`     // Custom, such as "big.Int"
	Codec  string  `json:"codec,omitempty" msgpack:"codec,omitempty"`   // Custom: "msgpack", "binary" or "text"
	ID     int     `json:"id,omitempty" msgpack:"id,omitempty"`         // a type that contains itself, and each Ref to it
}

// Field is one stored field of a struct.
type Field struct {
	Name  string `json:"name" msgpack:"name"`
	Alias string `json:"alias,omitempty" msgpack:"alias,omitempty"` // an earlier name that is still read
	Type  Type   `json:"type" msgpack:"type"`
}

// String renders the type much as Go does. A type that contains itself is
// labelled "#1=" and then referred to as "#1".
func (t Type) String() string { return t.text() }

func (t *Type) text() string {
	switch {
	case t == nil || t.Kind == "":
		return "none"
	case t.Kind == Ref:
		return fmt.Sprintf("#%d", t.ID)
	case t.ID != 0:
		return fmt.Sprintf("#%d=%s", t.ID, t.body())
	}
	return t.body()
}

func (t *Type) body() string {
	switch t.Kind {
	case Int, Uint, Float, Complex:
		return fmt.Sprintf("%s%d", t.Kind, t.Bits)
	case Time:
		return "time.Time"
	case Addr:
		return "netip.Addr"
	case Array:
		return fmt.Sprintf("[%d]%s", t.Len, t.Elem.text())
	case Slice:
		return "[]" + t.Elem.text()
	case Map:
		return "map[" + t.Key.text() + "]" + t.Elem.text()
	case Pointer:
		return "*" + t.Elem.text()
	case Custom:
		return t.Name + "(" + t.Codec + ")"
	case Struct:
		fields := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = f.Name + " " + f.Type.text()
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	}
	return string(t.Kind)
}

// Refs maps each ID within one Type to the type that carries it.
type Refs map[int]*Type

// Index finds the types within t that a Ref may stand for.
func Index(t *Type) Refs {
	r := Refs{}
	r.add(t)
	return r
}

func (r Refs) add(t *Type) {
	if t == nil || t.Kind == Ref {
		return
	}
	if t.ID != 0 {
		r[t.ID] = t
	}
	r.add(t.Key)
	r.add(t.Elem)
	for i := range t.Fields {
		r.add(&t.Fields[i].Type)
	}
}

var none Type

// Resolve returns the type that t stands for: t itself unless it is a Ref. A
// missing type, as in a damaged description, resolves to the zero Type.
func (r Refs) Resolve(t *Type) *Type {
	if t != nil && t.Kind == Ref {
		t = r[t.ID]
	}
	if t == nil {
		return &none
	}
	return t
}
