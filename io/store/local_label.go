package store

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A label is kept as "LABEL SIZE MODIFIED" in an extended attribute, so that one rename publishes it with
// the file. Where the file system refuses attributes, it is a file of the same name in a hidden folder.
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

// writeLabelFiles drops errors: the outputs are published, and one without a label is only made again.
func (c *commit) writeLabelFiles() {
	for i, output := range c.outputs {
		file, ok := output.(*fileOutput)
		if !ok || file.stamped == "" {
			continue
		}
		path := file.target.path
		if later := slices.IndexFunc(c.steps[i:], func(s Step) bool { return s.Path == file.path && s.RenameTo != "" }); later >= 0 {
			path = c.steps[i+later].RenameTo
		}
		path = labelFileOf(path)
		_ = os.Mkdir(folderOf(path), 0o777)
		_ = os.Remove(path) // it may be a link, or another user's
		if out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|unpolled, 0o666); err == nil {
			_, _ = out.WriteString(file.stamped)
			_ = out.Close()
		}
	}
}

// Label implements Store.
func (l *Local) Label(_ context.Context, path string) (string, error) {
	state, err := stateOfPath(path)
	if isMissing(err) || err == nil && !state.mode.IsRegular() {
		return "", nil
	} else if err != nil {
		return "", failed("stat", path, err)
	}
	stamped, err := attribute(path)
	if err != nil {
		stamped = readLabelFile(path)
	}
	if label, unchanged := strings.CutSuffix(stamped, stampOf(state)); unchanged {
		return label, nil
	}
	return "", nil
}

func readLabelFile(path string) string {
	target, err := followLinks(path)
	if err != nil {
		return ""
	}
	file, err := os.OpenFile(labelFileOf(target.path), os.O_RDONLY|unpolled, 0)
	if err != nil {
		return ""
	}
	defer file.Close()                                           //nolint:errcheck // only read
	stamped, _ := io.ReadAll(io.LimitReader(file, longestStamp)) // a part of one matches no file
	return string(stamped)
}
