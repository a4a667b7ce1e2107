package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// These functions find a key from an open folder. On Windows they go by the folder's path.

// inFolder calls use with the path of a key. It refuses a key that Windows reads differently, such as one that has a
// backslash or names a device.
func inFolder(dir *os.File, key string, use func(path string) error) error {
	name, err := filepath.Localize(key)
	if err != nil {
		return errors.New("this is not a valid name for a file on Windows")
	}
	return use(filepath.Join(dir.Name(), name))
}

func openIn(dir *os.File, key string, flags int) (file *os.File, err error) {
	err = inFolder(dir, key, func(path string) error {
		file, err = os.OpenFile(path, flags, 0o666)
		return err
	})
	return file, err
}

func makeFolderIn(dir *os.File, key string) error {
	return inFolder(dir, key, func(path string) error { return os.Mkdir(path, 0o777) })
}

// linkIn makes key in dir a hard link to the file called name in source.
func linkIn(dir *os.File, key string, source *os.File, name string) error {
	return inFolder(dir, key, func(path string) error { return os.Link(filepath.Join(source.Name(), name), path) })
}

func stateOfPathIn(dir *os.File, key string) (fileState, error) { return stateIn(dir, key, os.Stat) }
func stateOfNameIn(dir *os.File, key string) (fileState, error) { return stateIn(dir, key, os.Lstat) }

func stateIn(dir *os.File, key string, stat func(string) (fs.FileInfo, error)) (state fileState, err error) {
	err = inFolder(dir, key, func(path string) error {
		info, err := stat(path)
		if err == nil {
			state = fileState{mode: info.Mode(), size: info.Size(), modified: info.ModTime().UnixNano()}
		}
		return err
	})
	return state, err
}

// syncIn puts a file on disk. Windows has no call that syncs a folder.
func syncIn(dir *os.File, key string, mode fs.FileMode) error {
	if mode.IsDir() {
		return nil
	}
	file, err := openIn(dir, key, os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
