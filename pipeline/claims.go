package pipeline

import (
	"context"
	"fmt"

	"github.com/tproc/tproc/io/s3"
	"github.com/tproc/tproc/io/store"
)

func (s *survey) noteInputs(src *source) {
	for _, in := range src.inputs {
		s.noteInput(in.Name(), in.Entry())
	}
}

func (s *survey) noteInput(path string, entry store.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry.Identity != "" {
		s.inputs[entry.Identity] = path
	}
}

// noteUnread protects inputs that could not be read from being overwritten by another's output.
func (s *survey) noteUnread(ctx context.Context, r *run, u *unit) {
	for i := 0; r.KeepGoing && r.units > 1 && i < len(u.matches); i++ {
		path := u.matches[i].path
		if entry, err := r.storeOf(path).Stat(ctx, path); err == nil {
			s.noteInput(path, entry)
		}
	}
}

// claim refuses a path that two outputs share, and notes those that exist.
func (r *run) claim(ctx context.Context, s *survey, u *unit, paths []string) error {
	for _, path := range paths {
		place, identity := path, ""
		if path != standardStream {
			target := r.followed(path)
			place = r.placeOf(target)
			if entry, err := r.storeOf(path).Stat(ctx, r.realPath(target)); err == nil {
				if identity = entry.Identity; entry.IsDir && !s3.IsURL(path) {
					return invalidf("the output %s is a folder", path)
				}
			}
		}
		s.mu.Lock()
		other := s.outputs[place]
		s.outputs[place] = u
		if identity != "" {
			s.existing[identity] = path
		}
		s.mu.Unlock()
		if other != nil {
			return collision(path, r.followed(path), other, u)
		}
	}
	return nil
}

func collision(path, target string, a, b *unit) error {
	if a.index > b.index {
		a, b = b, a
	}
	who := fmt.Sprintf("%s and %s would both", a.name(), b.name())
	if a == b {
		who = fmt.Sprintf("two parts of %s would", a.name())
	}
	if path == standardStream {
		return invalidf("%s go to standard output, which takes one file; join them, or write to a folder", who)
	}
	if target != path {
		return invalidf("%s be written to %s, where the link %s leads; remove the link, or write elsewhere", who, target, path)
	}
	return invalidf("%s be written to %s; join the inputs if they are rows of one tensor, or use a folder or a template with {stem}, {name} or {index}", who, path)
}
