package pack

import (
	"reflect"

	"github.com/trackstate/trackstate/internal/schema"
)

// cloner copies a planned value deeply into zeroed memory. Unlike a trip
// through bytes, it shares strings and keeps a time's location.
type cloner struct{ descent }

func (c *cloner) value(n *node, dst, src reflect.Value) error {
	switch {
	case n.immutable && dst.CanSet():
		dst.Set(src)
		return nil
	case isNil(src) || n.kind == schema.Pointer && src.IsNil():
		return nil
	case n.kind == schema.Custom:
		return cloneCustom(n, dst, src)
	}
	err := c.enter(src)
	if err != nil {
		return err
	}
	switch n.kind {
	case schema.Pointer:
		dst.Set(reflect.New(n.elem.typ))
		err = c.value(n.elem, dst.Elem(), src.Elem())
	case schema.Map:
		err = c.entries(n, dst, src)
	case schema.Struct:
		err = c.fields(n, dst, src)
	default:
		err = c.elements(n, dst, src)
	}
	c.leave(src)
	return err
}

// cloneCustom goes through the type's own methods: only they can reach inside it.
func cloneCustom(n *node, dst, src reflect.Value) error {
	var e encoder
	if err := e.custom(n, src); err != nil {
		return err
	}
	d := decoder{cursor: cursor{b: e.buf}}
	return d.value(n, dst)
}

func (c *cloner) elements(n *node, dst, src reflect.Value) error {
	if n.kind == schema.Slice {
		dst.Set(reflect.MakeSlice(n.typ, src.Len(), src.Len()))
	}
	if n.elem.immutable {
		reflect.Copy(dst, src)
		return nil
	}
	for i := range src.Len() {
		if err := c.value(n.elem, dst.Index(i), src.Index(i)); err != nil {
			return within("[]", err)
		}
	}
	return nil
}

func (c *cloner) fields(n *node, dst, src reflect.Value) error {
	for i := range n.fields {
		f := &n.fields[i]
		if from, ok := f.stored(src); ok {
			if err := c.value(f.node, f.target(dst), from); err != nil {
				return within("."+f.name, err)
			}
		}
	}
	return nil
}

func (c *cloner) entries(n *node, dst, src reflect.Value) error {
	dst.Set(reflect.MakeMapWithSize(n.typ, src.Len()))
	key, from, to := reflect.New(n.key.typ).Elem(), reflect.New(n.elem.typ).Elem(), reflect.New(n.elem.typ).Elem()
	for it := src.MapRange(); it.Next(); {
		key.SetIterKey(it)
		from.SetIterValue(it)
		to.SetZero()
		if err := c.value(n.elem, to, from); err != nil {
			return within("[]", err)
		}
		dst.SetMapIndex(key, to)
	}
	return nil
}
