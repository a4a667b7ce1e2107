package store

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A label is a short string that is saved with an output, so that a later run can tell that tproc wrote the file, and
// from what. It is stored as "LABEL SIZE MODIFIED", and so stops matching when the file is edited. A tree
// has the version of its listing in the place of SIZE and MODIFIED.
//
// The label normally goes in an extended attribute, so that one rename publishes both it and the file. If the file
// system has no extended attributes, it is a line of a label file: .tproc-labels/NAME in the output's folder.
const (
	labelAttribute = "user.tproc"
	longestStamp   = 128
)

// LabelFolder is the name of the folder of label files.
const LabelFolder = temporaryPrefix + "labels"

// stampOf returns the " SIZE MODIFIED" suffix of a stored label. It leaves out the ctime, because a rename changes
// that.
func stampOf(s fileState) string {
	return " " + strconv.FormatInt(s.size, 36) + " " + strconv.FormatInt(s.modified, 36)
}

func labelFileOf(path string) string {
	return folderOf(path) + LabelFolder + string(filepath.Separator) + filepath.Base(path)
}

func (f *fileOutput) SetLabel(label string) { f.label = label }

// stamp stores the label in the file's extended attribute. If that fails, it leaves the label for writeLabelFile.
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

// writeLabelFile writes the label file for the output that step i is about to publish. The label of the file being
// replaced stays as a second line, so that if the run is killed, whichever of the two files is there has its label.
func (l *Local) writeLabelFile(c *commit, i int, file *fileOutput) error {
	if file.stamped == "" {
		return nil
	}
	path := file.target.path
	if later := slices.IndexFunc(c.steps[i:], func(s Step) bool { return s.Path == file.path && s.RenameTo != "" }); later >= 0 {
		path = c.steps[i+later].RenameTo
	}
	oldStamp := ""
	if state, err := stateOfName(path); err == nil {
		oldStamp = stampOf(state)
	}
	return l.writeLabels(path, file.stamped, oldStamp)
}

// writeLabels makes text the first line of a label file, and keeps an earlier line that ends in oldStamp.
func (l *Local) writeLabels(path, text, oldStamp string) error {
	earlier := slices.DeleteFunc(readLabelFile(path), func(line string) bool { return !strings.HasSuffix(line, oldStamp) })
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

// labelOf returns the label of the regular file at path, whose current state is given. It returns "" if the file has no
// label, or has changed since it was labelled.
func labelOf(path string, state fileState) string {
	return labelWithStamp(storedLabels(path), stampOf(state))
}

// storedLabels returns the labels that were saved for a path, each with its stamp.
func storedLabels(path string) []string {
	if stamped, err := attribute(path); err == nil {
		return []string{stamped}
	}
	return readLabelFile(path)
}

func labelWithStamp(candidates []string, stamp string) string {
	for _, stamped := range candidates {
		if label, unchanged := strings.CutSuffix(stamped, stamp); unchanged {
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
	text, _ := io.ReadAll(io.LimitReader(file, 2*longestStamp)) // a truncated line matches no file
	return strings.Split(string(text), "\n")
}
