package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tproc/tproc/internal/store"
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
	for _, m := range u.matches {
		if m.path == standardStream {
			continue
		}
		entry, err := r.storeOf(m.path).Stat(ctx, m.path)
		switch {
		case err == nil:
			s.noteInput(m.path, entry)
		case errors.Is(err, fs.ErrNotExist):
		default:
			s.noteInput(m.path, store.Entry{Identity: r.placeOf(m.path)}) // all that is known of it
		}
	}
}

// claim refuses a path that two outputs share, and notes the files that would be replaced or removed.
func (r *run) claim(s *survey, u *unit, files []existingFile) error {
	for _, file := range files {
		path, place := file.path, file.path
		if path != standardStream {
			place = r.placeOf(r.targetOf(path))
		}
		if file.IsDir {
			return invalidf("the output %s is a folder", path)
		}
		linked := r.refuseLinkedFolder(path)
		s.mu.Lock()
		s.linked = cmp.Or(s.linked, linked)
		other := s.outputs[place]
		s.outputs[place] = u
		if file.Identity != "" {
			s.existing[file.Identity] = path
		}
		s.mu.Unlock()
		if other != nil {
			return collision(path, other, u)
		}
	}
	return nil
}

// checkClaims comes after all claims, when all the inputs are known.
func (s *survey) checkClaims() error {
	for identity, input := range s.inputs {
		output, both := s.existing[identity]
		switch {
		case output == standardStream:
			return invalidf("standard output leads to the input %s, and an input is never changed; redirect it elsewhere", input)
		case both:
			return inputError(output, input)
		case s.outputs[identity] != nil:
			return invalidf("the input %s is also an output, and an input is never changed; write elsewhere", input)
		}
	}
	return s.linked
}

func inputError(output, input string) error {
	return invalidf("the output %s is also the input %s, and an input is never changed; write elsewhere", output, input)
}

func collision(path string, a, b *unit) error {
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
	return invalidf("%s be written to %s; join the inputs if they are rows of one tensor, or use a folder or a template with {stem}, {name} or {index}", who, path)
}
