package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tproc/tproc/internal/store"
)

// This file deals with symbolic links, which only local paths have.

// Canonical is equal for two spellings of one path, whether or not the file exists. It does not follow a link at the end.
func (s *Stores) Canonical(path string) string {
	resolved := s.RealPath(path)
	if IsLocal(path) && (runtime.GOOS == "darwin" || runtime.GOOS == "windows") {
		return strings.ToLower(resolved)
	}
	return resolved
}

// Resolved is Canonical for the file or folder that reading a path reaches.
func (s *Stores) Resolved(path string) string {
	chain := s.LinkChain(path)
	return s.Canonical(chain[len(chain)-1])
}

// RealPath makes a path absolute, and resolves the links in those of its folders that exist.
func (s *Stores) RealPath(path string) string {
	if !IsLocal(path) {
		return path
	}
	folder := Folder(path)
	resolved, ok := s.realFolders.Load(folder)
	if !ok {
		resolved, _ = s.realFolders.LoadOrStore(folder, realFolder(folder))
	}
	return filepath.Join(resolved.(string), path[len(folder):])
}

func realFolder(folder string) string {
	trimmed := strings.TrimRight(filepath.ToSlash(folder), "/")
	var path string
	if len(trimmed) > len(filepath.VolumeName(folder)) {
		path = filepath.Join(realFolder(Folder(trimmed)), Name(trimmed))
	} else {
		path, _ = filepath.Abs(folder + ".")
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// LinkChain returns a path, and then each path that it leads to as a symbolic link. The last need not exist.
func (s *Stores) LinkChain(path string) []string {
	const mostLinks = 40
	chain := []string{path}
	for len(chain) <= mostLinks && path != Standard && IsLocal(path) {
		link := s.RealPath(path)
		target, err := os.Readlink(link)
		if err != nil || Inside(link, "/proc") { // a link there, as /dev/stdout leads to, stands for an open descriptor
			break
		}
		if !filepath.IsAbs(target) {
			target = Folder(path) + target
		}
		path = target
		chain = append(chain, target)
	}
	return chain
}

// WriteChain is LinkChain for an output. Only the link that the user named as the output is written through.
func (s *Stores) WriteChain(path string) []string {
	if path != s.options.WriteThrough {
		return []string{path}
	}
	return s.LinkChain(path)
}

// Target returns the file that writing to a path makes or replaces.
func (s *Stores) Target(path string) string {
	chain := s.WriteChain(path)
	return chain[len(chain)-1]
}

// Existing describes what writing to a path would replace.
func (s *Stores) Existing(ctx context.Context, path string) (store.Existing, error) {
	// A path such as new/../x.npy leads nowhere now, and to x.npy once the folder is made.
	if target := s.Target(path); strings.Contains(target, "..") {
		path = s.RealPath(target)
	}
	return s.Of(path).Existing(ctx, path)
}

// LinkedFolder returns a symbolic link that lies between a folder and a path below it, or "" if there is none.
func (s *Stores) LinkedFolder(folder, path string) string {
	if !IsLocal(path) {
		return ""
	}
	for below := Folder(path); len(below) > len(folder); below = Parent(below) {
		link := below[:len(below)-1]
		name := filepath.Base(link)
		if name != "." && name != ".." && s.RealPath(below) != s.RealPath(link) {
			return link
		}
	}
	return ""
}

// WithoutDetours drops each "name/.." of an output path whose folder name does not exist.
// Such a path would lead nowhere while the run is planned, and to some file once the folder is made.
func WithoutDetours(path string) string {
	if !IsLocal(path) || !strings.Contains(path, "..") {
		return path
	}
	kept := ""
	for name := range strings.SplitAfterSeq(filepath.ToSlash(path), "/") {
		last := strings.TrimRight(kept, "/")
		for strings.HasSuffix(last, "/.") {
			last = strings.TrimRight(strings.TrimSuffix(last, "."), "/")
		}
		if (name == "../" || name == "..") && last != "" && !strings.Contains(last, "{") {
			if _, err := os.Lstat(last); errors.Is(err, fs.ErrNotExist) {
				kept = Folder(last) + "./"
				continue
			}
		}
		kept += name
	}
	return kept
}
