package torch

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/pickle"
)

// The limits of flattening. A container may be used in many places, so a small pickle can stand for a vast tree.
const (
	maxNesting = 200
	maxVisits  = 10_000_000
	maxName    = 4096
)

// namedView is a tensor under the keys and indexes that lead to it, joined by dots. A file's only value has no name.
type namedView struct {
	name string
	*view
}

// contents is the values of a pickle, flattened.
type contents struct {
	tensors []namedView
	passed  int      // counts the tensors that cannot be read, and are not wanted
	others  []string // names the outermost values that hold no tensors
}

type flattener struct {
	contents
	options format.ReadOptions
	holders map[pickle.Value]bool // the containers from which an array can be reached
	onPath  map[pickle.Value]bool
	names   map[string]bool
	visits  int
	held    int64
}

// place is where a value lies.
type place struct {
	name  string
	depth int
	// obstacle, if set, says why no tensor here can be read.
	obstacle error
	// seen is set with obstacle, and has the containers behind it that have been visited. Objects often refer to each other.
	seen map[pickle.Value]bool
}

// flatten finds the tensors of a pickle. It refuses those that cannot be read, unless the options leave them out.
func flatten(root pickle.Value, options format.ReadOptions) (*contents, error) {
	holders, held, err := findHolders(root, options)
	if err != nil {
		return nil, err
	}
	f := &flattener{options: options, holders: holders, onPath: map[pickle.Value]bool{}, names: map[string]bool{}, held: held}
	return &f.contents, f.visit(root, place{})
}

func (f *flattener) visit(value pickle.Value, at place) error {
	const bytesPerVisit = 32 // making a long name takes time too
	if err := f.count(1 + len(at.name)/bytesPerVisit); err != nil {
		return err
	}
	switch {
	case !f.leadsToArray(value):
		return f.noteOther(at)
	case at.depth > maxNesting:
		return fmt.Errorf("its tensors are nested past the limit of %d levels", maxNesting)
	case len(at.name) > maxName:
		return fmt.Errorf("the name %.60q is past the limit of %d bytes", at.name, maxName)
	case isArray(value):
		return f.visitArray(value, at)
	case at.seen[value], at.obstacle != nil && f.onPath[value]:
		return nil
	case f.onPath[value]:
		return fmt.Errorf("the %.60s at %.200q holds itself, so its tensors would have endless names; save it without that", value.Class(), at.name)
	}
	if at.seen != nil {
		at.seen[value] = true
	}
	f.onPath[value] = true
	defer delete(f.onPath, value)
	return f.visitParts(value, at)
}

func (f *flattener) leadsToArray(value pickle.Value) bool {
	return isArray(value) || isContainer(value) && f.holders[value]
}

func (f *flattener) visitParts(value pickle.Value, at place) error {
	entries, isDict := pickle.Entries(value)
	items, isList := pickle.Items(value)
	var hidden []pickle.Value
	if o, isObject := value.(*pickle.Object); isObject && isDict {
		hidden = []pickle.Value{o.State}
	} else if isObject {
		entries, items = o.Entries, o.Items
		hidden = slices.Concat([]pickle.Value{o.Callable, o.State}, o.Args)
		pairs, _ := pickle.Items(o.Arg(0))
		f.visits += len(pairs) // pickle.Entries may have gone through them
	}
	inObject := at
	if hidden != nil {
		inObject = at.behind(fmt.Errorf("it lies inside an object of class %.100q, which only Python can make; "+
			"save plain dicts of tensors, such as a state_dict()", value.Class()))
	}
	if !isDict && !isList {
		at = inObject
	}
	for _, entry := range entries {
		if err := f.visitEntry(entry, at); err != nil {
			return err
		}
	}
	for i, item := range items {
		if err := f.visit(item, at.below(strconv.Itoa(i))); err != nil {
			return err
		}
	}
	return f.visitHidden(hidden, inObject)
}

// visitHidden visits the parts of an object, which add nothing to the name.
func (f *flattener) visitHidden(parts []pickle.Value, at place) error {
	at.depth++
	for _, part := range parts {
		if err := f.visit(part, at); err != nil {
			return err
		}
	}
	return nil
}

func (f *flattener) visitEntry(entry pickle.Entry, at place) error {
	key, isName := keyText(entry.Key)
	if isName {
		return f.visit(entry.Value, at.below(key))
	}
	at = at.below(key)
	if !f.leadsToArray(entry.Key) && !f.leadsToArray(entry.Value) {
		return f.visit(entry.Value, at)
	}
	at = at.behind(fmt.Errorf("it lies under a key of class %.60s, which makes no name; save it under a str or an int", entry.Key.Class()))
	if err := f.visit(entry.Key, at); err != nil {
		return err
	}
	return f.visit(entry.Value, at)
}

// keyText gives the part of a name that a key stands for, and reports whether it tells the key from others.
func keyText(key pickle.Value) (text string, isName bool) {
	switch key := key.(type) {
	case pickle.String:
		return string(key), true
	case pickle.Int:
		return strconv.FormatInt(int64(key), 10), true
	case pickle.Global: // older versions of Lightning keep each callback's state under its class
		return string(key), true
	}
	return "?", false
}

func (at place) below(key string) place {
	if at.name != "" {
		key = at.name + "." + key
	}
	at.name = key
	at.depth++
	return at
}

// behind gives the place an obstacle, unless it has one.
func (at place) behind(obstacle error) place {
	if at.obstacle == nil {
		at.obstacle = obstacle
		at.seen = map[pickle.Value]bool{}
	}
	return at
}

func (f *flattener) count(visits int) error {
	f.visits += visits
	return checkVisits(f.visits)
}

func checkVisits(visits int) error {
	if visits > maxVisits {
		return fmt.Errorf("its pickle holds more values than the limit of %d, counting each use of one", maxVisits)
	}
	return nil
}

func (f *flattener) hold(bytes int) error {
	f.held += int64(bytes)
	return f.options.Afford(f.held, "its tensors")
}

func (f *flattener) noteOther(at place) error {
	if at.obstacle != nil {
		return nil
	}
	f.others = append(f.others, at.name)
	const stringBytes = 32
	return f.hold(stringBytes + len(at.name))
}

func (f *flattener) visitArray(value pickle.Value, at place) error {
	v, attributes, err := viewOf(value)
	if err == nil {
		err = at.obstacle
	}
	if err == nil && at.name == "" && at.depth > 0 {
		err = errors.New("a tensor has an empty key; save it under another")
	}
	if err == nil && f.names[at.name] {
		err = errors.New("two tensors have this name, once nested keys are joined with dots; save one under another key")
	}
	if err != nil {
		f.passed++
		return refuse(at.name, err, f.options)
	}
	f.names[at.name] = true
	f.tensors = append(f.tensors, namedView{at.name, v})
	if err := format.CheckCount(int64(len(f.tensors))); err != nil {
		return err
	}
	if err := f.hold(format.TensorOverhead + len(at.name)); err != nil || attributes == nil {
		return err
	}
	return f.visitHidden(attributes, at.behind(unreadablef("it is an attribute of another tensor")))
}

// refuse gives the error for a tensor that cannot be read, or nil if it is not wanted.
func refuse(name string, cause error, options format.ReadOptions) error {
	switch {
	case name == "":
		return cause
	case !options.Takes(name):
		return nil
	}
	return &errs.Error{Tensor: name, Err: withoutIt(cause)}
}

func withoutIt(cause error) error {
	return fmt.Errorf("%w; to go without it, give it to --exclude, or pick the others with --tensors", cause)
}
