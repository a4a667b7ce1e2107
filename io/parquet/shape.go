package parquet

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/tables"
)

// irregularError says why a column is no tensor. It ends a scan of its levels, and is no fault of the file.
type irregularError struct{ why string }

func (e *irregularError) Error() string { return e.why }

// irregular gives nil if there is no reason.
func irregular(why string) error {
	if why == "" {
		return nil
	}
	return &irregularError{why}
}

// shapeScanner follows the levels of a leaf, a run at a time, and reports each list and each null.
type shapeScanner struct {
	leaf  *leaf
	lists []*node // those above the leaf, outermost first
	// list and null get the depth in lists. An error from either ends the scan.
	list func(depth int, length, row int64) error
	null func(depth int, row int64) error
	// everyRow is set if they must hear of each row, and not only of the first few of many equal ones.
	everyRow bool

	lengths      []int64 // of the lists that are open, so far
	rows, values int64   // how many have begun
}

// pathTo follows a candidate's path, and gives the lists on the way.
func (f *file) pathTo(c *tables.Candidate) (lists []*node, _ *leaf) {
	n := f.columns[c.Position()]
	for _, step := range c.Path {
		if step == tables.IntoList {
			lists = append(lists, n)
		}
		n = n.children[max(step, 0)]
	}
	return lists, n.leaf
}

// fixedLength gives the length of a fixed-size list, or else -1.
func (n *node) fixedLength() int64 {
	if fixed, ok := n.field.Type.(*arrow.FixedSizeListType); ok {
		return int64(fixed.Len())
	}
	return -1
}

// checkFixed holds a list to the length that its type has, if it has one.
func (n *node) checkFixed(length, row int64) error {
	if fixed := n.fixedLength(); fixed >= 0 && length != fixed {
		return tables.Damaged("row %d has a list of length %d, and the file's Arrow schema says %d", row, length, fixed)
	}
	return nil
}

// scanPage follows the entries of one page.
func (s *shapeScanner) scanPage(levels *pageLevels, entries int) error {
	for entries > 0 {
		def, count, err := levels.defs.run(entries)
		if err != nil {
			return err
		}
		entries -= count
		for count > 0 {
			rep, n, err := levels.reps.run(count)
			if err != nil {
				return err
			}
			count -= n
			switch {
			case uint32(rep) > uint32(len(s.lists)) || uint32(def) > uint32(s.leaf.def):
				return errBadLevel
			case int(rep) <= len(s.lengths):
				err = s.addRun(int(rep), uint8(def), int64(n))
			case !s.isFiller(int(rep), uint8(def)):
				return errBadLevel
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// isFiller reports whether an entry that continues no open list stands for an item of a null one.
// DuckDB writes those for a null array, against the specification.
func (s *shapeScanner) isFiller(rep int, def uint8) bool {
	return s.rows > 0 && def < s.lists[rep-1].def
}

// addRun follows count equal entries.
func (s *shapeScanner) addRun(rep int, def uint8, count int64) error {
	isValue := def == s.leaf.def
	if isValue {
		s.values += count
	}
	if isValue && rep > 0 && rep == len(s.lists) {
		s.lengths[rep-1] += count // the usual case: more values of the innermost list
		return nil
	}
	// The first entry ends what came before. The second ends what the first began, and any more do just the same.
	distinct := min(count, 2)
	if s.everyRow && rep == 0 {
		distinct = count
	}
	for range distinct {
		if err := s.addEntry(rep, def); err != nil {
			return err
		}
	}
	if rep == 0 {
		s.rows += count - distinct
	} else {
		s.lengths[rep-1] += count - distinct
	}
	return nil
}

func (s *shapeScanner) addEntry(rep int, def uint8) error {
	if err := s.closeLists(rep); err != nil {
		return err
	}
	switch {
	case rep == 0:
		s.rows++
	case def <= s.lists[rep-1].def:
		return errBadLevel // it continues a list, and says that the list is empty
	default:
		s.lengths[rep-1]++
	}
	for depth := rep; depth < len(s.lists); depth++ {
		switch list := s.lists[depth]; {
		case def < list.def:
			return s.null(depth, s.rows-1)
		case def == list.def:
			return s.list(depth, 0, s.rows-1)
		}
		s.lengths = append(s.lengths, 1)
	}
	if def < s.leaf.def {
		return s.null(len(s.lists), s.rows-1)
	}
	return nil
}

// closeLists ends the open lists from a depth on, innermost first.
func (s *shapeScanner) closeLists(from int) error {
	for depth := len(s.lengths) - 1; depth >= from; depth-- {
		if err := s.list(depth, s.lengths[depth], s.rows-1); err != nil {
			return err
		}
	}
	s.lengths = s.lengths[:from]
	return nil
}

// endGroup checks that the entries so far make the rows up to the end of a row group.
func (s *shapeScanner) endGroup(g *rowGroup) error {
	if err := s.closeLists(0); err != nil {
		return err
	}
	if s.rows != g.end() {
		return wrongRows(g)
	}
	return nil
}

func wrongRows(g *rowGroup) error {
	return tables.Damaged("its chunk for rows %d to %d has another number of rows", g.first, g.end()-1)
}
