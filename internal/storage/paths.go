package storage

import (
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// This file takes paths apart as text. It never cleans a path, since the meaning of ".." depends on symbolic links.

// Standard is the path that stands for standard input or output.
const Standard = "-"

// Display is how messages name an input.
func Display(input string) string {
	if input == Standard {
		return "standard input"
	}
	return input
}

// Join puts name below dir, unless name is absolute, a URL or Standard.
func Join(dir, name string) string {
	if dir == "" || dir == "." || name == Standard || !IsLocal(name) || filepath.IsAbs(name) {
		return name
	}
	if EndsInSlash(dir) {
		return dir + name
	}
	return dir + "/" + name
}

// EndsInSlash reports whether a path is written as that of a folder.
func EndsInSlash(path string) bool { return strings.HasSuffix(filepath.ToSlash(path), "/") }

// WithoutSlash takes the slashes off the end of a folder's path, unless it is the root.
func WithoutSlash(folder string) string {
	for len(folder) > 1 && EndsInSlash(folder) {
		folder = folder[:len(folder)-1]
	}
	return folder
}

// Folder returns the start of a path up to and including its last slash, or "" if it has none.
func Folder(path string) string { return path[:strings.LastIndex(filepath.ToSlash(path), "/")+1] }

// Parent returns the Folder above a folder whose path ends in a slash.
func Parent(folder string) string { return Folder(folder[:len(folder)-1]) }

// FoldersAbove yields the folders that a path from Stores.Canonical lies in, the nearest first, with no slash at their ends.
// It leaves out the root.
func FoldersAbove(path string) iter.Seq[string] {
	root := len(SchemeOf(path).Prefix) + len(filepath.VolumeName(path)) + 1
	return func(yield func(string) bool) {
		for folder := Folder(path); len(folder) > root; folder = Parent(folder) {
			if !yield(folder[:len(folder)-1]) {
				return
			}
		}
	}
}

// Name returns the part of a path after its last slash.
func Name(path string) string { return path[len(Folder(path)):] }

// Stem is Name without the extension.
func Stem(path string) string {
	name := Name(path)
	return strings.TrimSuffix(name, filepath.Ext(name))
}

// Extension returns that of a path in lower case, with its dot.
func Extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

// Inside reports whether a path lies strictly below a folder. Both come from Stores.Canonical.
func Inside(path, folder string) bool {
	folder = strings.TrimRight(filepath.ToSlash(folder), "/") + "/"
	return len(path) > len(folder) && strings.HasPrefix(filepath.ToSlash(path), folder)
}

// ScratchFolder chooses where a run keeps its scratch files. It prefers the output's folder,
// since the system's temporary folder may be held in memory.
func ScratchFolder(output string) string {
	if output != "" && output != Standard && IsLocal(output) && !Inside(output, "/dev") && !Inside(output, "/proc") {
		return Folder(output) + "."
	}
	// Unlike /tmp, /var/tmp is nearly always on a disk.
	info, err := os.Stat("/var/tmp")
	if err == nil && os.Getenv("TMPDIR") == "" && runtime.GOOS == "linux" && info.Mode().Perm()&0o002 != 0 {
		return "/var/tmp"
	}
	return os.TempDir()
}
