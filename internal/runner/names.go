package runner

import (
	"fmt"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
)

// renameOtherColumns renames the columns that are not tensors, where the stage names them exactly,
// and reports whether there were any. The members of a struct get its new name as their prefix.
func (s *selection) renameOtherColumns() (renamed bool) {
	if s.stage.RenameColumn == nil {
		return false
	}
	for i := range s.file.OtherColumns {
		column := &s.file.OtherColumns[i]
		named := s.only.Names(column.Name)
		if s.only.Empty() {
			named = s.stage.NamesColumn != nil && s.stage.NamesColumn(column.Name, false)
		}
		name := s.stage.RenameColumn(column.Name)
		if !named || s.skip.Match(column.Name) || name == "" || name == column.Name {
			continue
		}
		for j, t := range s.file.Tensors {
			if s.file.ParentOf(t) == column {
				t.Name = name + strings.TrimPrefix(s.names[j], column.Name)
			}
		}
		column.Name = name
		renamed = true
		s.took.Store(true)
	}
	return renamed
}

// hasNewNames reports whether the stage may have given a tensor a name that the file did not have.
func (s *selection) hasNewNames() bool {
	for i, t := range s.file.Tensors {
		if t.Name != s.names[i] {
			return true
		}
	}
	return s.stage.ApplyToAll != nil
}

// checkNames refuses two tensors or columns of one name, unless a table came with them.
func checkNames(file *lazy.File) error {
	readAs := map[string]string{} // by present name; empty for a tensor that is no column
	clashes := func(name, original string) bool {
		other, seen := readAs[name]
		readAs[name] = original
		return seen && (other != original || original == "")
	}
	for _, t := range file.Tensors {
		original := ""
		if t.Column != nil {
			original = t.Column.Name
		}
		if clashes(t.Name, original) {
			return fmt.Errorf("two tensors would be named %q", t.Name)
		}
	}
	for _, column := range file.OtherColumns {
		if clashes(column.Name, column.ReadAs) {
			return fmt.Errorf("two columns would be named %q", column.Name)
		}
	}
	return nil
}
