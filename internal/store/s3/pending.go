package s3

import (
	"context"
	"errors"
)

var errNotPending = errors.New("the output was already committed or discarded, or belongs to another store")

// unfinished is an object, a tree or a share that is being written.
type unfinished interface {
	// drop frees it, and takes back what it has sent unless that was published.
	drop()
}

// pending is an object or a tree that a commit can publish.
type pending interface {
	unfinished
	name() string
	fail(err error)
	// flush sends all that can be sent without publishing it.
	flush() error
	publish(ctx context.Context, noReplace bool) error
}

func (s *Store) discard(out unfinished) {
	if s.uncommitted.Take(out) {
		out.drop()
	}
}
