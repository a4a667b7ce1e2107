package pickle

import "fmt"

// About how many bytes things take, with the spare room of slices and maps.
const (
	scalarBytes    = 16
	containerBytes = 24
	objectBytes    = 112
	itemBytes      = 20
	memoBytes      = 64
	slotBytes      = 64
)

// machine is pickle's stack machine.
type machine struct {
	Options
	stack    []slot
	marks    []int            // heights of the stack
	memo     map[uint64]Value // has a key for each index that is fetched, and no others
	memoized uint64           // counts the values that Python's memo would hold
	held     int64
	deepest  int // the most slots and marks so far
	result   Value
	fault    error // the first; it spares each operation on the stack an error of its own
}

// slot is a value on the stack.
type slot struct {
	value  Value
	owned  int64 // the bytes that nothing else refers to, which folding the value frees
	shared bool  // something else refers to the value
}

func (m *machine) step(in instruction) error {
	if value := in.scalar(); value != nil {
		m.push(value, scalarBytes+int64(len(in.text)))
	} else {
		m.execute(in)
	}
	if m.fault != nil {
		return m.fault
	}
	if depth := len(m.stack) + len(m.marks); depth > m.deepest {
		m.deepest = depth
		if depth > MaxStack {
			return fmt.Errorf("the pickle's stack is past the limit of %d values", MaxStack)
		}
	}
	return m.afford()
}

func (m *machine) afford() error {
	if m.Afford == nil {
		return nil
	}
	return m.Afford(m.held + int64(m.deepest)*slotBytes)
}

func (m *machine) execute(in instruction) {
	switch in.op {
	case opProto:
		if in.number > 5 {
			m.fault = fmt.Errorf("the pickle has protocol %d, and tproc reads up to 5", in.number)
		}
	case opFrame: // only a hint for buffering
	case opStop:
		m.result = m.pop(1)[0].value
	case opMark:
		m.marks = append(m.marks, len(m.stack))
	case opPop:
		m.pop(1)
	case opPopMark:
		m.popToMark()
	case opDup:
		m.stack = append(m.stack, *m.shareTop())
	case opBinPut, opLongBinPut:
		m.put(in.number)
	case opMemoize:
		m.put(m.memoized)
	case opBinGet, opLongBinGet:
		m.get(in.number)
	case opEmptyList:
		m.push(&List{}, containerBytes)
	case opEmptyDict:
		m.push(&Dict{}, containerBytes)
	case opEmptySet:
		m.push(&Object{Callable: Global("builtins.set")}, objectBytes)
	case opEmptyTuple:
		m.pushTuple(nil)
	case opTuple1, opTuple2, opTuple3:
		m.pushTuple(m.pop(1 + int(in.op-opTuple1)))
	case opTuple:
		m.pushTuple(m.popToMark())
	case opFrozenSet:
		m.pushObject(Global("builtins.frozenset"), m.popToMark())
	case opAppend:
		m.appendItems(m.pop(1))
	case opAppends, opAddItems:
		m.appendItems(m.popToMark())
	case opSetItem:
		m.setItems(m.pop(2))
	case opSetItems:
		m.setItems(m.popToMark())
	case opStackGlobal:
		m.stackGlobal(m.pop(2))
	case opReduce, opNewObj:
		m.call(m.pop(2))
	case opNewObjEx:
		m.call(m.pop(3))
	case opObj:
		m.instantiate(m.popToMark())
	case opBuild:
		m.build(m.pop(1)[0])
	case opBinPersID:
		m.persistent(m.pop(1)[0])
	}
}

func (m *machine) fail(cause string) {
	if m.fault == nil {
		m.fault = damaged(cause)
	}
}

// push adds a new value that takes some bytes, and is made of some parts.
func (m *machine) push(value Value, bytes int64, parts ...slot) {
	m.held += bytes
	m.stack = append(m.stack, slot{value: value, owned: bytes + ownedBy(parts)})
}

func ownedBy(slots []slot) (bytes int64) {
	for _, s := range slots {
		bytes += s.owned
	}
	return bytes
}

// has reports whether there are some values above the last mark, and fails if not.
func (m *machine) has(count int) bool {
	floor := 0
	if len(m.marks) > 0 {
		floor = m.marks[len(m.marks)-1]
	}
	if len(m.stack)-floor < count {
		m.fail("it takes a value from an empty stack")
	}
	return m.fault == nil
}

// pop removes some values. The result is valid until the next push.
func (m *machine) pop(count int) []slot {
	if !m.has(count) {
		return make([]slot, count)
	}
	popped := m.stack[len(m.stack)-count:]
	m.stack = m.stack[:len(m.stack)-count]
	return popped
}

func (m *machine) popToMark() []slot {
	if len(m.marks) == 0 {
		m.fail("it lacks a mark")
		return nil
	}
	height := m.marks[len(m.marks)-1]
	m.marks = m.marks[:len(m.marks)-1]
	return m.pop(len(m.stack) - height)
}

func (m *machine) top() *slot {
	if !m.has(1) {
		return &slot{}
	}
	return &m.stack[len(m.stack)-1]
}

func (m *machine) shareTop() *slot {
	top := m.top()
	top.shared = true
	top.owned = 0
	return top
}

// growTop counts the parts that have been added to the value on top.
func (m *machine) growTop(parts ...slot) {
	bytes := itemBytes * int64(len(parts))
	m.held += bytes
	if top := m.top(); !top.shared {
		top.owned += bytes + ownedBy(parts)
	}
}

func (m *machine) put(index uint64) {
	m.memoized++
	if _, isFetched := m.memo[index]; isFetched {
		m.memo[index] = m.shareTop().value
	}
}

func (m *machine) get(index uint64) {
	value := m.memo[index]
	if value == nil {
		m.fail("it uses a value that it has not made")
	}
	m.stack = append(m.stack, slot{value: value, shared: true})
}

func valuesOf(slots []slot) []Value {
	values := make([]Value, len(slots))
	for i, s := range slots {
		values[i] = s.value
	}
	return values
}

func (m *machine) pushTuple(items []slot) {
	m.push(&Tuple{valuesOf(items)}, containerBytes+itemBytes*int64(len(items)), items...)
}

func (m *machine) pushObject(callable Value, args []slot) {
	m.push(&Object{Callable: callable, Args: valuesOf(args)}, objectBytes+itemBytes*int64(len(args)), args...)
}

func (m *machine) appendItems(items []slot) {
	switch to := m.top().value.(type) {
	case *List:
		to.Items = append(to.Items, valuesOf(items)...)
	case *Object:
		to.Items = append(to.Items, valuesOf(items)...)
	default:
		m.fail("it appends to what is not a list")
	}
	m.growTop(items...)
}

func (m *machine) setItems(pairs []slot) {
	var dict *Dict
	switch to := m.top().value.(type) {
	case *Dict:
		dict = to
	case *Object:
		dict = &to.Dict
	}
	if dict == nil || len(pairs)%2 != 0 {
		m.fail("it sets keys of what is not a dict, or a key without a value")
		return
	}
	for i := 0; i < len(pairs); i += 2 {
		dict.Entries = append(dict.Entries, Entry{pairs[i].value, pairs[i+1].value})
	}
	m.growTop(pairs...)
}

func (m *machine) stackGlobal(parts []slot) {
	module, hasModule := parts[0].value.(String)
	name, hasName := parts[1].value.(String)
	if !hasModule || !hasName || len(module)+len(name) > maxGlobal {
		m.fail("the name of a class is not text, or is too long")
	}
	m.push(Global(module+"."+name), scalarBytes+int64(len(module)+len(name)), parts...)
}

// call takes a callable, a tuple of arguments, and perhaps a dict of keyword arguments, which becomes the last argument.
func (m *machine) call(parts []slot) {
	args, ok := parts[1].value.(*Tuple)
	if !ok {
		m.fail("the arguments of a call are not a tuple")
		return
	}
	o := &Object{Callable: parts[0].value, Args: args.Items}
	bytes := int64(objectBytes)
	if len(parts) > 2 {
		o.Args = append(append([]Value{}, args.Items...), parts[2].value)
		bytes += itemBytes * int64(len(o.Args))
	}
	m.push(o, bytes, parts...)
}

// instantiate takes a class of Python 2 and its arguments.
func (m *machine) instantiate(parts []slot) {
	if len(parts) == 0 {
		m.fail("an object has no class")
		return
	}
	m.pushObject(parts[0].value, parts[1:])
}

func (m *machine) build(state slot) {
	top := m.top()
	o, ok := top.value.(*Object)
	if !ok || o.State != nil {
		m.fail("it gives a state to what is not a new object")
		return
	}
	o.State = state.value
	m.growTop(state)
	if m.Fold == nil || top.shared {
		return
	}
	if folded, bytes := m.Fold(o); folded != nil {
		m.held += bytes - top.owned
		*top = slot{value: folded, owned: bytes}
	}
}

func (m *machine) persistent(id slot) {
	if m.Persistent == nil {
		m.fail("it refers to data outside itself")
	}
	if m.fault != nil {
		return
	}
	var value Value
	value, m.fault = m.Persistent(id.value)
	m.stack = append(m.stack, slot{value: value, shared: true})
}
