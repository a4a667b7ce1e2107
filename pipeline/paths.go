package pipeline

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tproc/tproc/internal/store/s3"
)

// standardStream is the path of Input.Reader and Output.Writer.
const standardStream = "-"

// joinPath puts name below dir, unless it says itself where it is. It cleans nothing, since ".." may follow a link.
func joinPath(dir, name string) string {
	if dir == "" || dir == "." || name == standardStream || s3.IsURL(name) || filepath.IsAbs(name) {
		return name
	}
	if endsAsFolder(dir) {
		return dir + name
	}
	return dir + "/" + name
}

func endsAsFolder(path string) bool { return strings.HasSuffix(filepath.ToSlash(path), "/") }

// folderOf gives the start of a path, up to and with its last slash.
func folderOf(path string) string { return path[:strings.LastIndex(filepath.ToSlash(path), "/")+1] }

func stemOf(path string) string {
	name := path[len(folderOf(path)):]
	return strings.TrimSuffix(name, filepath.Ext(name))
}

// placeOf is equal for two spellings of one path, whether or not the file exists. It does not follow a last link.
func (r *run) placeOf(path string) string {
	place := r.realPath(path)
	if !s3.IsURL(path) && (runtime.GOOS == "darwin" || runtime.GOOS == "windows") {
		return strings.ToLower(place)
	}
	return place
}

// realPath gives a path with the folder that it will be in once all missing folders are made.
func (r *run) realPath(path string) string {
	if s3.IsURL(path) {
		return path
	}
	folder := folderOf(path)
	resolved, ok := r.realFolders.Load(folder)
	if !ok {
		resolved, _ = r.realFolders.LoadOrStore(folder, realFolder(folder))
	}
	return filepath.Join(resolved.(string), path[len(folder):])
}

// realFolder resolves the links in as much of a folder as exists.
func realFolder(folder string) string {
	trimmed := strings.TrimRight(filepath.ToSlash(folder), "/")
	var path string
	if parent := folderOf(trimmed); len(trimmed) > len(filepath.VolumeName(folder)) {
		path = filepath.Join(realFolder(parent), trimmed[len(parent):])
	} else {
		path, _ = filepath.Abs(folder + ".")
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// inside reports whether a place lies strictly below a folder's.
func inside(place, folder string) bool {
	folder = strings.TrimRight(filepath.ToSlash(folder), "/") + "/"
	return len(place) > len(folder) && strings.HasPrefix(filepath.ToSlash(place), folder)
}

// diskTempFolder prefers /var/tmp, which unlike /tmp is seldom memory, unless the user has chosen a folder.
func diskTempFolder() string {
	if info, err := os.Stat("/var/tmp"); err == nil && os.Getenv("TMPDIR") == "" && runtime.GOOS == "linux" && info.Mode().Perm()&0o002 != 0 {
		return "/var/tmp"
	}
	return os.TempDir()
}
