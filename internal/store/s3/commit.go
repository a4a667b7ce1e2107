package s3

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tproc/tproc/internal/store"
)

const parallelCommits = 32

// Commit implements store.Store. Commits run concurrently, in the background. S3 has no rename, so a rename step is a
// copy (of at most 5 GiB) followed by a delete. It is the only kind of step that can be undone.
func (s *Store) Commit(ctx context.Context, steps []store.Step, done func(error)) {
	steps = slices.Clone(steps)
	var outputs []pending
	var err error
	for _, step := range steps {
		if out, ok := step.Publish.(pending); ok && s.uncommitted.Take(out) {
			outputs = append(outputs, out)
		} else if step.Publish != nil {
			step.Publish.Discard()
			err = errNotPending
		}
	}
	if err == nil {
		err = s.commits.Acquire(ctx, 1)
		if len(outputs) > 0 {
			err = failed("write", outputs[0].name(), err)
		}
	}
	s.background.Go(func() {
		if err == nil {
			err = s.commit(ctx, steps, outputs)
			s.commits.Release(1)
		}
		for _, out := range outputs {
			out.drop()
		}
		done(err)
	})
}

func (s *Store) commit(ctx context.Context, steps []store.Step, outputs []pending) error {
	for _, out := range outputs {
		defer context.AfterFunc(ctx, func() { out.fail(context.Cause(ctx)) })()
	}
	for _, out := range outputs {
		if err := out.flush(); err != nil {
			return err
		}
	}
	var renames []store.Step // since the last step that cannot be undone
	for _, step := range steps {
		changed, err := s.take(ctx, step)
		switch {
		case err != nil:
			s.undo(ctx, renames)
			return err
		case changed && step.RenameTo != "":
			renames = append(renames, step)
		case changed:
			renames = nil
		}
	}
	return nil
}

func (s *Store) undo(ctx context.Context, renames []store.Step) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
	defer cancel()
	for _, step := range slices.Backward(renames) {
		if _, err := s.take(ctx, store.Step{Path: step.RenameTo, RenameTo: step.Path}); err != nil {
			return // killing the process could have left this state too
		}
	}
}

// take carries out one step, and reports whether that changed anything.
func (s *Store) take(ctx context.Context, step store.Step) (changed bool, err error) {
	if err := s.lock.Load().Check(); err != nil {
		return false, err
	}
	if step.Publish != nil {
		return true, step.Publish.(pending).publish(ctx, step.NoReplace)
	}
	op := "rename"
	if step.RenameTo == "" {
		op = "remove"
	}
	changed, err = s.move(ctx, step.Path, step.RenameTo)
	return changed, failed(op, step.Path, err)
}

// move renames an object, or removes it if to is empty.
func (s *Store) move(ctx context.Context, from, to string) (changed bool, err error) {
	source, err := s.locateObject(ctx, from)
	if err != nil || from == to {
		return false, err
	}
	// Check first: deleting a missing object still needs the permission to delete, and leaves a delete marker in a
	// versioned bucket.
	if _, err := source.head(ctx); isMissing(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if to != "" {
		target, err := s.locateObject(ctx, to)
		if err != nil {
			return false, err
		}
		escaped := strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(*source.bucket + "/" + *source.key))
		request := &sdk.CopyObjectInput{Bucket: target.bucket, Key: target.key, CopySource: aws.String(escaped)}
		if _, err := target.client.CopyObject(ctx, request); err != nil {
			return false, err
		}
	}
	return true, source.delete(ctx)
}
