package arrow

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// member is a column, or one of the values that lie in its structs.
type member struct {
	// field is the member as if it were a column: without the structs around it, and under a dotted name.
	field arrow.Field
	// path leads from the column to the values. Each step is the index of a struct's member, or intoList.
	path    []int
	foreign bool // a struct on the way has an extension type
}

const intoList = -1

func (m member) inStruct() bool {
	return slices.ContainsFunc(m.path, func(step int) bool { return step != intoList })
}

// membersOf lists the members of a column, or the column itself if it has no struct.
func membersOf(f arrow.Field, memory *budget) (members []member) {
	switch t := storageOf(f.Type).(type) {
	case *arrow.StructType:
		extension, _ := extensionOf(f)
		for i, child := range t.Fields() {
			for _, m := range membersOf(child, memory) {
				m.field.Name = f.Name + "." + m.field.Name
				memory.spend(int64(len(m.field.Name)), "the schema")
				members = append(members, member{m.field, append([]int{i}, m.path...), m.foreign || extension != ""})
			}
		}
	case arrow.ListLikeType:
		if !isList(t) {
			return []member{{field: f}}
		}
		for _, m := range membersOf(t.ElemField(), memory) {
			list := f
			if m.inStruct() {
				memory.spend(fieldCost/4, "the schema")
				list = listOfMember(f, t, m.field)
			}
			members = append(members, member{list, append([]int{intoList}, m.path...), m.foreign})
		}
	default:
		members = []member{{field: f}}
	}
	return members
}

// listOfMember turns a list of structs into a list of one of their members.
func listOfMember(f arrow.Field, list arrow.ListLikeType, items arrow.Field) arrow.Field {
	f.Name += strings.TrimPrefix(items.Name, list.ElemField().Name)
	items.Name = list.ElemField().Name
	length := int64(0)
	if fixed, ok := list.(*arrow.FixedSizeListType); ok {
		length = int64(fixed.Len())
	}
	f.Type = listOf(list.ID(), length, items)
	return f
}

// isAllNull reports the type that writers infer for a column, or for items, of which they saw no value.
func (m member) isAllNull() bool {
	t := storageOf(m.field.Type)
	for isList(t) {
		t = storageOf(t.(arrow.ListLikeType).Elem())
	}
	return t.ID() == arrow.NULL
}

// mayHideLists reports binary values, in which tables keep encoded images and sounds, and the type that a writer
// infers for a column of lists if all are null.
func (m member) mayHideLists() bool {
	return slices.Contains([]arrow.Type{arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.NULL}, storageOf(m.field.Type).ID())
}

// mayBeListOfNumbers also holds for lists that tproc cannot compute on, such as those of decimals or in a map.
// Beside any of them, a stage is not meant for the ids.
func (m member) mayBeListOfNumbers() bool {
	var holds func(f arrow.Field, inList bool) bool
	holds = func(f arrow.Field, inList bool) bool {
		switch t := storageOf(f.Type).(type) {
		case *arrow.DictionaryType:
			return holds(arrow.Field{Type: t.ValueType}, inList)
		case *arrow.RunEndEncodedType:
			return holds(arrow.Field{Type: t.Encoded()}, inList)
		case arrow.NestedType:
			inList = inList || isList(t) || t.ID() == arrow.MAP
			return slices.ContainsFunc(t.Fields(), func(child arrow.Field) bool { return holds(child, inList) })
		}
		element, _ := elementOf(withNamedElement(f, m.field))
		return inList && (!element.IsZero() || arrow.IsDecimal(storageOf(f.Type).ID()))
	}
	return m.isAllNull() && isList(storageOf(m.field.Type)) || holds(m.field, false)
}
