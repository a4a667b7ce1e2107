// Package storage finds the store that a path is in, and works out what paths mean.
// It is the only package that knows which stores there are.
package storage

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
)

// Scheme is one row of the table of stores. A path that has no scheme is a local file.
type Scheme struct {
	Prefix string // such as "s3://"
	// Remote stores are slow to answer each request, so a run keeps many in flight and sets memory aside for their buffers.
	Remote bool
	// WritesInOrder is set if an output can only be written from its start to its end.
	WritesInOrder bool
	// Open returns the store of one run. It can be written to if it is a store.Store.
	Open func(Options) store.Reader
}

var schemes = []Scheme{
	{Prefix: "s3://", Remote: true, WritesInOrder: true, Open: openS3},
}

// Register adds a store to the table. It must be called before any run starts.
func Register(scheme Scheme) { schemes = append(schemes, scheme) }

// SchemeOf returns the row for a path, which is the zero Scheme for a local file.
func SchemeOf(path string) Scheme {
	for _, scheme := range schemes {
		if strings.HasPrefix(path, scheme.Prefix) {
			return scheme
		}
	}
	return Scheme{}
}

// IsLocal reports whether a path is on the machine's file systems, where it may be relative or a symbolic link.
func IsLocal(path string) bool { return SchemeOf(path).Prefix == "" }

// IsRemote reports whether a path's store is Remote.
func IsRemote(path string) bool { return SchemeOf(path).Remote }

// The bounds of Options.RemoteMemory: a remote store needs the least, and gains nothing from more than the most.
const (
	LeastRemoteMemory = s3.LeastMemory
	MostRemoteMemory  = 2 * s3.DefaultMemory
)

func openS3(options Options) store.Reader {
	return s3.New(s3.Options{
		Memory:        max(options.RemoteMemory, LeastRemoteMemory),
		Scratch:       options.Scratch,
		KeepListings:  options.KeepListings,
		NoSignRequest: options.NoSignRequest,
		RequesterPays: options.RequesterPays,
	})
}

var errReadOnly = errors.New("this store can only be read; write elsewhere")

// readOnly gives a store that can only be read the methods for writing, which fail.
type readOnly struct{ store.Reader }

func refuse(path string) error { return &fs.PathError{Op: "write", Path: path, Err: errReadOnly} }

func (readOnly) Existing(_ context.Context, path string) (store.Existing, error) {
	return store.Existing{}, refuse(path)
}

func (readOnly) Create(_ context.Context, path string, _ int64) (store.Pending, error) {
	return nil, refuse(path)
}

func (readOnly) Lock(_ context.Context, names []store.LockName, _ func(string)) error {
	return refuse(names[0].Output)
}

func (readOnly) Commit(_ context.Context, _ []store.Step, done func(error)) { done(errReadOnly) }
