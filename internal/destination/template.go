package destination

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/storage"
)

// Placeholder is a key that a template may have in braces.
type Placeholder string

// The placeholders.
const (
	Stem  Placeholder = "stem"  // the input's name without its extension
	Name  Placeholder = "name"  // the tensor's name
	Index Placeholder = "index" // a count of the inputs, or of the pieces of a split
)

// segment is literal text, followed by a placeholder unless it is the last.
type segment struct {
	text  string
	key   Placeholder
	width int // to which an index is padded with zeros
}

// parse makes d a template if the output's path has placeholders. Braces in its Dir are literal.
func (d *Destination) parse(output job.Output) (err error) {
	path := storage.Join(output.Dir, output.Path)
	if d.template, err = parseTemplate(output.Path); d.template == nil {
		return err
	}
	start := path[:len(path)-len(output.Path)] + d.template[0].text
	d.Path = path
	d.Folder = storage.WithoutDetours(storage.Folder(start))
	d.template[0].text = d.Folder + storage.Name(start)
	d.IsFolder = storage.EndsInSlash(output.Path)
	return nil
}

// parseTemplate returns nil for a path without placeholders.
func parseTemplate(path string) (segments []segment, err error) {
	for rest := path; ; {
		text, after, opens := strings.Cut(rest, "{")
		placeholder, after, closes := strings.Cut(after, "}")
		if !opens || !closes {
			if segments == nil {
				return nil, nil
			}
			return append(segments, segment{text: rest}), nil
		}
		s, ok := parsePlaceholder(placeholder)
		if !ok {
			return nil, errs.Invalidf("the output %q has {%s}; the placeholders are {stem}, {name}, {index} and {index:05}", path, placeholder)
		}
		s.text = text
		segments = append(segments, s)
		rest = after
	}
}

func parsePlaceholder(text string) (s segment, ok bool) {
	const mostWidth = 20
	key, digits, padded := strings.Cut(text, ":")
	s.key = Placeholder(key)
	if !padded {
		return s, slices.Contains([]Placeholder{Stem, Name, Index}, s.key)
	}
	width, err := strconv.Atoi(strings.TrimSuffix(digits, "d"))
	s.width = width
	return s, err == nil && s.key == Index && width >= 0 && width <= mostWidth
}

// IsTemplate reports whether the path has placeholders.
func (d *Destination) IsTemplate() bool { return d.template != nil }

// Has reports whether the path has a placeholder.
func (d *Destination) Has(key Placeholder) bool {
	return slices.ContainsFunc(d.template, func(s segment) bool { return s.key == key })
}

// Expand returns the path with its placeholders filled in.
func (d *Destination) Expand(n Naming) string {
	if d.template == nil {
		return d.Path
	}
	var text strings.Builder
	for _, s := range d.template {
		text.WriteString(s.text)
		switch s.key {
		case Stem:
			text.WriteString(n.Stem())
		case Name:
			text.WriteString(escape(n.Tensor, `/\:*?"<>|%`))
		case Index:
			fmt.Fprintf(&text, "%0*d", s.width, n.Index)
		}
	}
	return text.String()
}

// Pattern describes the paths below Folder that a template with {index} and {stem} can spell: as an expression with
// the group "stem", and as a glob that matches at least those. The expression is nil if the template is not UTF-8.
func (d *Destination) Pattern() (expression *regexp.Regexp, glob string) {
	text, glob := "^", "*"
	for i, s := range d.template {
		literal := s.text
		if i == 0 {
			literal = literal[len(d.Folder):]
		}
		glob += strings.Repeat("/*", strings.Count(literal, "/"))
		text += regexp.QuoteMeta(literal) + map[Placeholder]string{Index: `\d+`, Stem: `(?P<stem>[^/]+)`}[s.key]
	}
	expression, _ = regexp.Compile(text + "$")
	return expression, glob
}

// StemOf is what {stem} stands for, given an input's path.
func StemOf(path string) string { return AsFileName(storage.Stem(path)) }

// AsFileName escapes control codes, and the names "." and "..", as in a URL.
func AsFileName(name string) string { return escape(name, "") }

// escape is AsFileName that also escapes the characters in unsafe and, if there are any, a leading dot.
func escape(name, unsafe string) string {
	hidden := unsafe != "" || strings.Trim(name, ".") == ""
	var text strings.Builder
	for i, r := range name {
		switch {
		case unicode.IsControl(r) || strings.ContainsRune(unsafe, r) || i == 0 && r == '.' && hidden:
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&text, "%%%02X", b)
			}
		case r == unicode.ReplacementChar && !strings.HasPrefix(name[i:], string(r)):
			text.WriteByte(name[i]) // a byte that is not UTF-8 stays as it is
		default:
			text.WriteRune(r)
		}
	}
	return text.String()
}
