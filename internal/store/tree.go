package store

import (
	"context"
	"io"
)

// A tree is a folder of any number of files that is read, written and replaced as one, as a Zarr store is.
// Its files are named by keys: paths with slashes that start below the folder. No memory is held for each file.

// TreeReader is a Reader that can open trees.
type TreeReader interface {
	// OpenTree reads no file yet, but may fail if there is no folder. The context governs the tree for as long as it is open.
	OpenTree(ctx context.Context, path string) (Tree, error)
	// GlobTrees is Glob for which a tree counts as one file. It does not list all that is in a tree which matches.
	GlobTrees(ctx context.Context, pattern string, signs TreeSigns) (Matches, error)
}

// Tree is a tree that is being read. Its methods may be called from many goroutines.
type Tree interface {
	// OpenInput lets a tree stand among the files of an input. It has no bytes of its own.
	OpenInput
	// List gives the names of the folders and files in one, in natural order. That one is "", or a key that ends in a slash.
	List(folder string) (folders, files []string, err error)
	// Open gives an error that is fs.ErrNotExist if there is no such file, and in no other case.
	Open(part Part) (OpenPart, error)
	// Prefetch says that a part will soon be opened. It does not wait.
	Prefetch(part Part)
	// Watch lists all the files below some folders, and the other files that are named. From then on, Entry has their
	// total size and a version that stands for them all, and Verify lists them again. It is called at most once.
	// Until then the version is empty, and Verify checks nothing. Only what is fetched after it is covered.
	Watch(folders, files []string) error
}

// Part is a range of one file of a tree.
type Part struct {
	Key string
	// A negative Offset counts from the file's end, and a negative Length reaches that end. Both stop at the file's edges.
	Offset, Length int64
}

// WholeFile is the Part that has all of a file.
func WholeFile(key string) Part { return Part{Key: key, Length: -1} }

// OpenPart is the bytes of a Part, for one goroutine. It also has a method Bytes() []byte if they are all in memory.
type OpenPart interface {
	io.ReaderAt
	io.Closer
	Size() int64
	// Version differs between two parts of one file if the file has changed in between.
	Version() uint64
}

// TreeStore is a Store that can write trees.
type TreeStore interface {
	// ExistingTree is Existing for a path that is to become a tree. An empty folder counts as nothing, and so does what an
	// unfinished run has left. A tree is never IsDir. It has a Label only if none of its files has changed, come or gone.
	ExistingTree(ctx context.Context, path string) (Existing, error)
	// ReplacesTrees is false if a tree is written in its place, and so only where there is none. The caller of CreateTree
	// must then hold the run's lock.
	ReplacesTrees() bool
	// CreateTree starts a tree that no reader can open until it is committed.
	CreateTree(ctx context.Context, path string) (PendingTree, error)

	// CreateShare starts one shard's files of a tree that several processes write.
	CreateShare(ctx context.Context, tree SharedFile, shard int) (TreeShare, error)
	// HasShare reports whether what a shard has kept is still there.
	HasShare(ctx context.Context, tree SharedFile, share Share) (bool, error)
	// JoinShares is CreateTree for a tree that starts with the files of some shares. It fails if any file is missing.
	JoinShares(ctx context.Context, tree SharedFile, shares []Share) (PendingTree, error)
}

// TreeWriter adds files to a tree, each at most once. Its methods may be called from many goroutines.
// An error may be that of an earlier file.
type TreeWriter interface {
	// Put writes a whole file, and does not keep content.
	Put(key string, content []byte) error
	// Create starts a file that is too large for Put.
	Create(key string) (TreeFile, error)
}

// TreeFile is a new file of a tree, for one goroutine at a time. It may be written in any order, but must be left
// with no gaps. It must be closed, after an error too.
type TreeFile interface {
	io.WriterAt
	io.Closer
}

// PendingTree is a tree that is not yet published. It is committed as any Pending is, but has no bytes of its own.
type PendingTree interface {
	Pending
	TreeWriter
	// PutLast is Put for a small file by which readers know that others are there. Such files appear after all the
	// others, and the one that was put last appears last. It may keep content.
	PutLast(key string, content []byte) error
}

// TreeShare is the files of a tree that one shard is writing.
type TreeShare interface {
	TreeWriter
	// Keep puts the files on disk, where they outlive the run.
	Keep() (Share, error)
	// Discard does nothing after Keep.
	Discard()
}

// Share describes what a shard has kept.
type Share struct {
	Shard int   `json:"shard"`
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}
