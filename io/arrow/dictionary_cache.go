package arrow

import (
	"context"
	"slices"
	"sync"

	"github.com/tproc/tproc/io/tables"
)

// dictionaryCache keeps the merged dictionaries of the sources that an output used last. Each piece of a split needs them
// both to be measured and to be written, and the next piece usually has the same sources.
// The pieces cannot keep their own, since the plans of all of them are held at once.
type dictionaryCache struct {
	// mu must be held to read the values of the dictionaries, and only reader may read them:
	// a buffer remembers the page that it was last read from.
	mu     sync.Mutex
	reader *gatherer

	first, last *source
	merged      []*mergedDictionary // in the order of tablePlan.dictionaryFields
	bytes       int64               // of memory that merging them took
}

// dictionaryField is a dictionary-encoded field, at any depth in one of the other columns.
type dictionaryField struct {
	column int    // the index in Outputs
	other  int    // the index in Others.Fields
	name   string // of the column
	field  *field
	path   []int // from the column to the field, as indexes into innerFields
}

// dictionaryFields lists the fields in the order in which their dictionaries are written: inner ones first.
func (p *tablePlan) dictionaryFields() (fields []dictionaryField) {
	var walk func(column int, f *field, path []int)
	walk = func(column int, f *field, path []int) {
		for i, inner := range f.innerFields() {
			walk(column, inner, append(slices.Clip(path), i))
		}
		if f.values != nil {
			fields = append(fields, dictionaryField{column, p.Outputs[column].Other, p.Outputs[column].Field.Name, f, path})
		}
	}
	for i, o := range p.Outputs {
		if o.Tensor == nil {
			walk(i, p.layouts[i], nil)
		}
	}
	return fields
}

// inputs gives the matching field of each source.
func (f dictionaryField) inputs(sources []*source) []inputField {
	inputs := make([]inputField, len(sources))
	for i, s := range sources {
		inputs[i] = s.inputField(f.other)
		for _, inner := range f.path {
			inputs[i].field = inputs[i].field.innerFields()[inner]
		}
	}
	return inputs
}

// eachDictionary gives the cursor the output's dictionaries, and visits their batches.
func (p *tablePlan) eachDictionary(ctx context.Context, cursor *rowCursor, memory *tables.Budget, visit func(*body) error) error {
	fields := p.dictionaryFields()
	if len(fields) == 0 {
		return nil
	}
	cache := &p.others.merged
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if err := cache.load(fields, p.others.sourcesInUse(), memory); err != nil {
		return err
	}
	cursor.dictionaries = cache.reader.dictionaries
	if err := p.trimDictionaries(ctx, fields, cursor, memory); err != nil {
		return err
	}
	for _, f := range fields {
		b, err := cache.reader.dictionaryBody(cursor.dictionaries[f.field])
		if err != nil {
			return err
		}
		if err := visit(b); err != nil {
			return err
		}
	}
	return nil
}

// load gives c.reader a new map with a whole dictionary for each field. It merges them unless the sources are the last call's.
func (c *dictionaryCache) load(fields []dictionaryField, sources []*source, memory *tables.Budget) error {
	first, last := sources[0], sources[len(sources)-1]
	if c.first == first && c.last == last {
		c.reader.dictionaries = map[*field]*dictionary{}
		for i, f := range fields {
			c.reader.dictionaries[f.field] = &dictionary{mergedDictionary: c.merged[i], field: f.field}
		}
		return memory.Spend(c.bytes, "merging the dictionaries")
	}
	c.first, c.last, c.merged = nil, nil, nil
	c.reader = &gatherer{dictionaries: map[*field]*dictionary{}}
	before := memory.Used
	for _, f := range fields {
		merged, err := c.reader.mergeDictionary(f.name, f.field, f.inputs(sources), memory)
		if err != nil {
			return err
		}
		c.merged = append(c.merged, merged)
		c.reader.dictionaries[f.field] = &dictionary{mergedDictionary: merged, field: f.field}
	}
	c.first, c.last = first, last
	c.bytes = memory.Used - before
	return nil
}

// keepValues lets the reader's cache hold size bytes of values, if they fit well in the memory.
// Each piece of a split may want a value from every page, and would otherwise read them all again.
func (c *dictionaryCache) keepValues(size int64, memory *tables.Budget) error {
	if c.reader.extra == 0 && size <= (memory.Limit-memory.Used)*2/3 {
		c.reader.extra = int(size / pageBytes)
	}
	return memory.Spend(int64(c.reader.extra)*pageBytes, "keeping the dictionaries")
}
