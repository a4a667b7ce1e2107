// Package pickle reads Python's pickles, of protocols 1 to 5, as data. It imports and calls nothing: where Python would
// call a function or a class, the result is an Object that records the call.
package pickle

// Value is a Python value.
type Value interface {
	// Class names the value's class, for a message.
	Class() string
}

// The values that hold no others.
type (
	// None is Python's None.
	None struct{}
	// Bool is a bool.
	Bool bool
	// Int is an int that fits 64 bits.
	Int int64
	// String is a str of up to MaxString bytes.
	String string
	// Skipped is a value whose content is not kept: a float, bytes, or a longer int or str. It is the name of its class.
	Skipped string
	// Global is the name of a class, function or constant, with its module: "collections.OrderedDict".
	Global string
)

// Tuple is a tuple.
type Tuple struct{ Items []Value }

// List is a list.
type List struct{ Items []Value }

// Dict is a dict, in its order.
type Dict struct{ Entries []Entry }

// Entry is one key of a Dict, and its value.
type Entry struct{ Key, Value Value }

// Object is what a call would have returned.
type Object struct {
	Callable Value // usually a Global
	Args     []Value
	State    Value // what __setstate__ or __dict__ would get; nil if there is none
	List           // what would be appended to it
	Dict           // what would be assigned to its keys
}

// Class implements Value.
func (None) Class() string { return "NoneType" }

// Class implements Value.
func (Bool) Class() string { return "bool" }

// Class implements Value.
func (Int) Class() string { return "int" }

// Class implements Value.
func (String) Class() string { return "str" }

// Class implements Value.
func (s Skipped) Class() string { return string(s) }

// Class implements Value.
func (Global) Class() string { return "type" }

// Class implements Value.
func (*Tuple) Class() string { return "tuple" }

// Class implements Value.
func (*List) Class() string { return "list" }

// Class implements Value.
func (*Dict) Class() string { return "dict" }

// Class is the name of what would be called.
func (o *Object) Class() string {
	if name, ok := o.Callable.(Global); ok {
		return string(name)
	}
	return "object"
}

// Arg gives an argument of the call, or nil if there are too few.
func (o *Object) Arg(index int) Value {
	if index >= len(o.Args) {
		return nil
	}
	return o.Args[index]
}

// MaxAttributes is the most attributes that Attribute looks at, since many objects may share one large state.
const MaxAttributes = 64

// Attribute gives an attribute of an object whose state is a dict, or nil.
func (o *Object) Attribute(name string) Value {
	state, ok := o.State.(*Dict)
	if !ok {
		return nil
	}
	for _, entry := range state.Entries[:min(len(state.Entries), MaxAttributes)] {
		if entry.Key == String(name) {
			return entry.Value
		}
	}
	return nil
}

// Items gives those of a tuple or a list, and reports whether v is one.
func Items(v Value) (items []Value, ok bool) {
	switch v := v.(type) {
	case *Tuple:
		return v.Items, true
	case *List:
		return v.Items, true
	}
	return nil, false
}

// Entries gives those of a dict, an OrderedDict or a defaultdict, and reports whether v is one.
func Entries(v Value) (entries []Entry, ok bool) {
	switch v := v.(type) {
	case *Dict:
		return v.Entries, true
	case *Object:
		isOrdered := v.Class() == "collections.OrderedDict"
		if isOrdered && len(v.Args) == 1 {
			return pairsOf(v)
		}
		_, hasFactory := v.Arg(0).(Global)
		isDefault := v.Class() == "collections.defaultdict" && (len(v.Args) == 0 || len(v.Args) == 1 && hasFactory)
		return v.Entries, (isOrdered && len(v.Args) == 0 || isDefault) && len(v.Items) == 0
	}
	return nil, false
}

// pairsOf reads an OrderedDict of Python 2, whose argument is a list of pairs.
func pairsOf(o *Object) (entries []Entry, ok bool) {
	pairs, ok := Items(o.Args[0])
	for _, pair := range pairs {
		both, _ := Items(pair)
		if len(both) != 2 {
			return nil, false
		}
		entries = append(entries, Entry{both[0], both[1]})
	}
	return entries, ok && len(o.Entries)+len(o.Items) == 0
}
