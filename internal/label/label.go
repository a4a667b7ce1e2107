// Package label makes the short text that every output is published with. A label shows that tproc wrote the file,
// that nobody has changed it since, and what it was made from.
package label

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/storage"
)

// Digest is a hash of everything that decides some bytes. The zero value means that this is not known, as for a pipe.
type Digest [16]byte

// Hash returns the digest of some text.
func Hash(text []byte) Digest {
	sum := sha256.Sum256(text)
	return Digest(sum[:len(Digest{})])
}

// Hashf is Hash of formatted text.
func Hashf(format string, arguments ...any) Digest {
	return Hash(fmt.Appendf(nil, format, arguments...))
}

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// IsZero reports whether the digest is not known.
func (d Digest) IsZero() bool { return d == Digest{} }

// version starts every label. One of another version matches nothing, so its file is made again.
const version = "1:"

// Label is written as 1:MADE, 1:MADE:MEMBER or 1:MADE:MEMBER:nested.
type Label struct {
	Made string // a hash of the inputs, the stages and the file's name; see Made
	Membership
}

// Membership marks a file as one of a set, such as a model, so that the next set in its folder can remove it.
type Membership struct {
	Member string // says which file of what kind of set it is
	Nested bool   // the set has files in subfolders too
}

// Made is Label.Made for the output at path of an input whose outputs have a digest.
func Made(outputs Digest, path string) string {
	if outputs.IsZero() {
		return "pipe"
	}
	return Hash(slices.Concat(outputs[:], []byte(storage.Name(path)))).String()
}

func (l Label) String() string {
	text := version + l.Made
	if l.Member != "" {
		text += ":" + l.Member
	}
	if l.Nested {
		text += ":nested"
	}
	return text
}

// Parse returns the zero Label for text of another version.
func Parse(text string) (l Label) {
	rest, known := strings.CutPrefix(text, version)
	if !known {
		return l
	}
	l.Made, rest, _ = strings.Cut(rest, ":")
	l.Member, _, l.Nested = strings.Cut(rest, ":")
	return l
}
