package npy

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/tproc/tproc/tensor"
)

// scanner reads the Python literals in an npy header. It keeps its first error and then acts as if the text had ended,
// so callers need to check for errors only once, at the end.
type scanner struct {
	rest string
	err  error
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.rest = ""
}

func (s *scanner) failWanting(what string) {
	s.fail(fmt.Errorf("the npy header is damaged: expected %s at %.20q", what, s.rest))
}

// peek skips space and gives the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.rest != ""; s.rest = s.rest[1:] {
		if c := s.rest[0]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(token string) (found bool) {
	s.peek()
	s.rest, found = strings.CutPrefix(s.rest, token)
	return found
}

func (s *scanner) expect(token string) {
	if !s.accept(token) {
		s.failWanting(strconv.Quote(token))
	}
}

func (s *scanner) expectEnd() {
	s.peek()
	if s.rest != "" {
		s.failWanting("the end")
	}
}

// more reports whether a list, tuple or dict has another item, given how many have been read. It consumes the comma or
// the closing bracket.
func (s *scanner) more(items int, closing string) bool {
	if items > 0 && !s.accept(",") {
		s.expect(closing)
		return false
	}
	return !s.accept(closing) && s.err == nil
}

// quoted reads a string literal, and returns it as written, with its quotes and escapes.
func (s *scanner) quoted() string {
	s.accept("u") // Python 2
	if quote := s.peek(); quote == '\'' || quote == '"' {
		escaped := false
		for i, c := range s.rest[1:] {
			if unicode.IsControl(c) {
				break
			}
			if c == rune(quote) && !escaped {
				token := s.rest[:i+2]
				s.rest = s.rest[i+2:]
				return token
			}
			escaped = c == '\\' && !escaped
		}
	}
	s.failWanting("a string")
	return "''"
}

func (s *scanner) unquoted() string {
	token := s.quoted()
	return token[1 : len(token)-1]
}

func (s *scanner) boolean() bool {
	if s.accept("True") {
		return true
	}
	if !s.accept("False") {
		s.failWanting("True or False")
	}
	return false
}

func (s *scanner) extent() int64 {
	s.peek()
	digits := 0
	for digits < len(s.rest) && '0' <= s.rest[digits] && s.rest[digits] <= '9' {
		digits++
	}
	extent, err := strconv.ParseInt(s.rest[:digits], 10, 64)
	if err != nil {
		s.failWanting("an extent from 0 to 2^63-1")
		return 0
	}
	s.rest = strings.TrimPrefix(s.rest[digits:], "L") // Python 2
	return extent
}

func (s *scanner) shape() tensor.Shape {
	shape := make(tensor.Shape, 0, 4)
	for s.expect("("); s.more(len(shape), ")"); {
		if len(shape) == tensor.MaxRank {
			s.fail(fmt.Errorf("the rank is past the limit of %d", tensor.MaxRank))
		}
		shape = append(shape, s.extent())
	}
	return shape
}
