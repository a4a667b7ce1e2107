package store

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A label is kept as "LABEL SIZE MODIFIED" in an extended attribute, so that one rename publishes it with
// the file. Where the file system refuses attributes, it is a line in a file of the same name in a hidden folder.
const (
	labelAttribute = "user.tproc"
	labelFolder    = temporaryPrefix + "labels"
	longestStamp   = 128
)

// stampOf ends the label of a file in this state. It leaves out the time of the last change, which a rename sets.
func stampOf(s fileState) string {
	return " " + strconv.FormatInt(s.size, 36) + " " + strconv.FormatInt(s.modified, 36)
}

func labelFileOf(path string) string {
	return folderOf(path) + labelFolder + string(filepath.Separator) + filepath.Base(path)
}

func (f *fileOutput) SetLabel(label string) { f.label = label }

func (f *fileOutput) stamp(file *os.File) error {
	state, err := stateOfFile(file)
	if err != nil {
		return err
	}
	if stamped := f.label + stampOf(state); f.local.setAttribute(file, stamped) != nil {
		f.stamped = stamped
	}
	return nil
}

// writeLabelFile comes before step i publishes a file, and keeps the label of the file that is replaced.
// So whichever of the two a kill leaves is known to be tproc's.
func (l *Local) writeLabelFile(c *commit, i int, file *fileOutput) error {
	if file.stamped == "" {
		return nil
	}
	path := file.target.path
	if later := slices.IndexFunc(c.steps[i:], func(s Step) bool { return s.Path == file.path && s.RenameTo != "" }); later >= 0 {
		path = c.steps[i+later].RenameTo
	}
	earlier := readLabelFile(path)
	if state, err := stateOfName(path); err == nil {
		earlier = slices.DeleteFunc(earlier, func(line string) bool { return !strings.HasSuffix(line, stampOf(state)) })
	}
	text := file.stamped
	if len(earlier) > 0 {
		text += "\n" + earlier[0]
	}
	temporary, err := l.folders.temporaryIn(folderOf(path))
	if err != nil {
		return err
	}
	labels := labelFileOf(path)
	_ = os.Mkdir(folderOf(labels), 0o777) // a failure shows in the rename
	if err = os.WriteFile(temporary, []byte(text), 0o666); err == nil {
		err = rename(temporary, labels)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// labelOf gives the label of a regular file in a state, or "" if it has none or has changed since.
func labelOf(path string, state fileState) string {
	stamped, err := attribute(path)
	candidates := []string{stamped}
	if err != nil {
		candidates = readLabelFile(path)
	}
	for _, stamped := range candidates {
		if label, unchanged := strings.CutSuffix(stamped, stampOf(state)); unchanged {
			return label
		}
	}
	return ""
}

func readLabelFile(path string) []string {
	file, err := os.OpenFile(labelFileOf(path), os.O_RDONLY|unpolled, 0)
	if err != nil {
		return nil
	}
	defer file.Close()                                          //nolint:errcheck // only read
	text, _ := io.ReadAll(io.LimitReader(file, 2*longestStamp)) // a part of a line matches no file
	return strings.Split(string(text), "\n")
}
