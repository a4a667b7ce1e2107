package tables

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// member is a candidate for a tensor: a column without structs, or one of the innermost fields of a column's structs.
type member struct {
	// field is the member as if it were a column: without the structs around it, and under a dotted name.
	field            arrow.Field
	path             []int // see Candidate
	unknownExtension bool  // a struct on the path has an extension type
}

// IntoList is the step of a path that enters a list.
const IntoList = -1

func (m member) inStruct() bool {
	return slices.ContainsFunc(m.path, func(step int) bool { return step != IntoList })
}

// membersOf lists the members of a column, or the column itself if it has no struct.
func membersOf(f arrow.Field, memory *Budget) ([]member, error) {
	switch t := StorageOf(f.Type).(type) {
	case *arrow.StructType:
		return structMembers(f, t, memory)
	case arrow.ListLikeType:
		if IsList(t) {
			return listMembers(f, t, memory)
		}
	}
	return []member{{field: f}}, nil
}

func structMembers(f arrow.Field, t *arrow.StructType, memory *Budget) (members []member, err error) {
	extension, _ := ExtensionOf(f)
	for i, child := range t.Fields() {
		inner, err := membersOf(child, memory)
		if err != nil {
			return nil, err
		}
		for _, m := range inner {
			m.field.Name = f.Name + "." + m.field.Name
			if err := memory.Spend(int64(len(m.field.Name)), TheSchema); err != nil {
				return nil, err
			}
			members = append(members, member{m.field, append([]int{i}, m.path...), m.unknownExtension || extension != ""})
		}
	}
	return members, nil
}

func listMembers(f arrow.Field, t arrow.ListLikeType, memory *Budget) ([]member, error) {
	members, err := membersOf(t.ElemField(), memory)
	if err != nil {
		return nil, err
	}
	for i, m := range members {
		list := f
		if m.inStruct() {
			if err := memory.Spend(FieldCost/4, TheSchema); err != nil {
				return nil, err
			}
			list = listOfMember(f, t, m.field)
		}
		members[i] = member{list, append([]int{IntoList}, m.path...), m.unknownExtension}
	}
	return members, nil
}

// listOfMember turns a list of structs into a list of one of their members.
func listOfMember(f arrow.Field, list arrow.ListLikeType, items arrow.Field) arrow.Field {
	f.Name += strings.TrimPrefix(items.Name, list.ElemField().Name)
	items.Name = list.ElemField().Name
	length := int64(0)
	if fixed, ok := list.(*arrow.FixedSizeListType); ok {
		length = int64(fixed.Len())
	}
	f.Type = ListOf(list.ID(), length, items)
	return f
}

// isAllNull reports the type null, or lists of it. Writers infer that type when they have seen no value.
func (m member) isAllNull() bool {
	t := StorageOf(m.field.Type)
	for IsList(t) {
		t = StorageOf(t.(arrow.ListLikeType).Elem())
	}
	return t.ID() == arrow.NULL
}

// mayHideLists reports a column that may be the table's real data, although its type shows no numbers. Tables keep encoded
// images and sounds as binary values, and a column of lists that are all null gets the type null.
func (m member) mayHideLists() bool {
	id := StorageOf(m.field.Type).ID()
	return id == arrow.BINARY || id == arrow.LARGE_BINARY || id == arrow.BINARY_VIEW || id == arrow.NULL
}

// mayBeListOfNumbers reports lists of numbers, even ones that tproc cannot compute on, such as decimals or those in a map.
// In a table that has any, a column of one number a row is probably an id, which a stage is not meant for.
func (m member) mayBeListOfNumbers() bool {
	var holds func(f arrow.Field, inList bool) bool
	holds = func(f arrow.Field, inList bool) bool {
		switch t := StorageOf(f.Type).(type) {
		case *arrow.DictionaryType:
			return holds(arrow.Field{Type: t.ValueType}, inList)
		case *arrow.RunEndEncodedType:
			return holds(arrow.Field{Type: t.Encoded()}, inList)
		case arrow.NestedType:
			inList = inList || IsList(t) || t.ID() == arrow.MAP
			return slices.ContainsFunc(t.Fields(), func(child arrow.Field) bool { return holds(child, inList) })
		}
		element, _ := ElementOf(f, m.field)
		return inList && (!element.IsZero() || arrow.IsDecimal(StorageOf(f.Type).ID()))
	}
	return m.isAllNull() && IsList(StorageOf(m.field.Type)) || holds(m.field, false)
}
