package parquet

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/tables"
)

// node is a column, or a field nested in one. It is a leaf, a list or map with one child, or else a struct.
type node struct {
	field    arrow.Field
	children []*node
	leaf     *leaf
	isList   bool
	levels
	// elements is set for a column. It is the column's part of the file's schema.
	elements []pq.SchemaElement
	// wroteNull is set in an output, once tproc has encoded a null for the node itself.
	wroteNull bool
}

// levels says which entries of a leaf below a node make up the node's array.
type levels struct {
	// An entry starts a new slot in the array if its repetition level is at most rep, and its definition level at least slot.
	rep, slot uint8
	// def is the definition level from which that slot is not null. A list has items from def+1 on.
	def uint8
}

// items gives the levels of the items of a list, unless they may be null.
func (l levels) items() levels { return levels{rep: l.rep + 1, slot: l.def + 1, def: l.def + 1} }

// leaf is a column of plain values, as the file stores it.
type leaf struct {
	*node
	index    int      // among the file's leaves
	path     []string // the names of its elements, from the column down
	physical pq.Type
	width    int            // of a decoded value, in bytes; 0 for byte arrays
	plain    arrow.DataType // the type that the Parquet schema gives, without the Arrow one
	ordered  bool           // the minimum and maximum in its statistics follow the order of its type
	// nullBytes is the most that an entry without a value takes in an Arrow array.
	nullBytes int64

	// What readers leave for later ones.
	landmarks  landmarks
	parked     *leafReader
	categories func() (*categories, error)
}

// leaves lists the leaves below a node.
func (n *node) leaves() (leaves []*leaf) {
	if n.leaf != nil {
		return []*leaf{n.leaf}
	}
	for _, child := range n.children {
		leaves = append(leaves, child.leaves()...)
	}
	return leaves
}

// schemaParser makes nodes of a schema's elements, which list its tree depth first.
type schemaParser struct {
	rest   []pq.SchemaElement
	path   []string
	leaves []*leaf
}

// parseSchema gives a schema's columns and leaves.
func parseSchema(elements []pq.SchemaElement) (columns []*node, leaves []*leaf, err error) {
	if len(elements) == 0 {
		return nil, nil, tables.Damaged("it has no schema")
	}
	p := &schemaParser{rest: elements[1:]}
	for range elements[0].NumChildren.V {
		before := p.rest
		column, err := p.field(levels{})
		if err != nil {
			return nil, nil, fmt.Errorf("column %q: %w", strings.Join(p.path, "."), err)
		}
		column.elements = before[:len(before)-len(p.rest)]
		columns = append(columns, column)
	}
	return columns, p.leaves, nil
}

// enter takes the next element. The caller leaves it when it has parsed the children.
func (p *schemaParser) enter() (*pq.SchemaElement, error) {
	const vector = 3
	switch {
	case len(p.rest) == 0:
		return nil, tables.Damaged("its schema ends early")
	case len(p.path) == maxDepth:
		return nil, fmt.Errorf("it nests past the limit of %d levels", maxDepth)
	}
	e := &p.rest[0]
	p.rest = p.rest[1:]
	e.Name = strings.Clone(e.Name) // or it would keep the whole footer in memory
	p.path = append(p.path, e.Name)
	switch repetition := e.RepetitionType.V; {
	case repetition == vector:
		return nil, errors.New("it has the repetition type VECTOR, which tproc does not read; write it as a list")
	case repetition < pq.Required || repetition > pq.Repeated:
		return nil, tables.Damaged("it has the repetition type %d", repetition)
	}
	return e, nil
}

func (p *schemaParser) leave() { p.path = p.path[:len(p.path)-1] }

// field parses the next element, whose parent has the given levels.
func (p *schemaParser) field(at levels) (n *node, err error) {
	e, err := p.enter()
	if err != nil {
		return nil, err
	}
	switch e.RepetitionType.V {
	case pq.Required:
		n, err = p.value(e, at)
	case pq.Optional:
		at.def++
		n, err = p.value(e, at)
	default: // a repeated field is a list without the group around it
		n, err = p.value(e, at.items())
		if err == nil {
			n = listOf(n, at)
		}
	}
	if err != nil {
		return nil, err
	}
	n.field.Name = e.Name
	n.field.Nullable = e.RepetitionType.V == pq.Optional || n.field.Type.ID() == arrow.NULL
	if e.FieldID > 0 {
		n.field = tables.WithKey(n.field, fieldIDKey, strconv.Itoa(int(e.FieldID)))
	}
	p.leave()
	return n, nil
}

// fieldIDKey is where pyarrow keeps the id by which formats such as Iceberg know a field.
const fieldIDKey = "PARQUET:field_id"

func listOf(items *node, at levels) *node {
	return &node{field: arrow.Field{Type: arrow.ListOfField(items.field)}, children: []*node{items}, isList: true, levels: at}
}

// value parses an element whatever its repetition.
func (p *schemaParser) value(e *pq.SchemaElement, at levels) (n *node, err error) {
	switch {
	case e.NumChildren.V <= 0:
		n, err = p.newLeaf(e, at)
	case isList(e) || isMap(e):
		n, err = p.list(e, at)
	default:
		n, err = p.members(e, at)
	}
	if err != nil {
		return nil, err
	}
	n.field.Name = e.Name
	n.field, err = withAnnotation(n.field, e)
	return n, err
}

func isList(e *pq.SchemaElement) bool {
	_, is := annotationOf(e).(*pq.ListType)
	return is
}

func isMap(e *pq.SchemaElement) bool {
	_, is := annotationOf(e).(*pq.MapType)
	return is
}

func (p *schemaParser) members(e *pq.SchemaElement, at levels) (*node, error) {
	n := &node{levels: at}
	for range e.NumChildren.V {
		child, err := p.field(at)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, child)
	}
	n.field.Type = structOf(n.children)
	return n, nil
}

func structOf(members []*node) arrow.DataType { return arrow.StructOf(fieldsOf(members)...) }

func fieldsOf(nodes []*node) []arrow.Field {
	fields := make([]arrow.Field, len(nodes))
	for i, n := range nodes {
		fields[i] = n.field
	}
	return fields
}

// list parses a list or a map. Its one child is repeated, and is a wrapper around the items.
// Old writers have no wrapper, which the rules in the specification's LogicalTypes.md detect.
func (p *schemaParser) list(e *pq.SchemaElement, at levels) (*node, error) {
	repeated, err := p.enter()
	if err != nil {
		return nil, err
	}
	if e.NumChildren.V != 1 || repeated.RepetitionType.V != pq.Repeated || isMap(e) && repeated.NumChildren.V > 2 {
		return nil, tables.Damaged("a list or map has other fields than its items")
	}
	hasOneField := repeated.NumChildren.V == 1 && len(p.rest) > 0 && p.rest[0].RepetitionType.V != pq.Repeated
	isPairs := isMap(e) && repeated.NumChildren.V == 2
	var items *node
	switch {
	case isPairs:
		items, err = p.members(repeated, at.items())
	case hasOneField && repeated.Name != "array" && repeated.Name != e.Name+"_tuple":
		items, err = p.field(at.items())
	default:
		items, err = p.value(repeated, at.items())
	}
	if err != nil {
		return nil, err
	}
	n := listOf(items, at)
	if isPairs {
		if items.children[0].field.Nullable {
			return nil, tables.Damaged("the keys of a map may be null")
		}
		n.field.Type = mapOf(items, false)
	}
	p.leave()
	return n, nil
}

func mapOf(pairs *node, sorted bool) arrow.DataType {
	t := arrow.MapOfFields(pairs.children[0].field, pairs.children[1].field)
	t.KeysSorted = sorted
	pairs.field = t.ElemField()
	return t
}

func (p *schemaParser) newLeaf(e *pq.SchemaElement, at levels) (*node, error) {
	l := &leaf{node: &node{levels: at}, index: len(p.leaves), path: slices.Clone(p.path), physical: e.Type.V}
	l.leaf = l
	var err error
	if l.width, err = widthOf(e); err != nil {
		return nil, err
	}
	if l.field, err = fieldOf(e); err != nil {
		return nil, err
	}
	l.plain = l.field.Type
	p.leaves = append(p.leaves, l)
	return l.node, nil
}
