package pipeline

import (
	"fmt"
	"slices"
	"strings"
)

// labelVersion starts every label. One of another version matches nothing, so its file is made again.
const labelVersion = "1:"

// label is what every output is published with. That a file has one shows that tproc wrote it, and nobody has changed it.
// Its text is 1:MADE, 1:MADE:MEMBER or 1:MADE:MEMBER:nested.
type label struct {
	made string // a hash of the inputs, the stages and the file's name; see madeFrom
	membership
}

// membership marks a file of a model, so that the next model in its folder can remove it.
type membership struct {
	member string // a hash of the file's place in the model; see memberOf
	nested bool   // the model has files in subfolders too
}

// madeFrom is label.made for the output at path of a unit with a digest.
func madeFrom(unit digest, path string) string {
	if unit == (digest{}) {
		return "pipe"
	}
	return digestOf(slices.Concat(unit[:], []byte(nameOf(path)))).String()
}

// memberOf is membership.member for a name below the folder of a model whose weights are called whole.
// A file that was renamed, or that belongs to a model in a subfolder, has another.
func memberOf(whole, name string) string {
	return fmt.Sprintf("%.8s", digestOf([]byte(whole+"\x00"+name)))
}

func (l label) String() string {
	text := labelVersion + l.made
	if l.member != "" {
		text += ":" + l.member
	}
	if l.nested {
		text += ":nested"
	}
	return text
}

// parseLabel gives the zero label for one of another version.
func parseLabel(text string) (l label) {
	rest, known := strings.CutPrefix(text, labelVersion)
	if !known {
		return l
	}
	l.made, rest, _ = strings.Cut(rest, ":")
	l.member, _, l.nested = strings.Cut(rest, ":")
	return l
}
