package pipeline

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/raw"
)

// destination is Output.Path, understood.
type destination struct {
	path     string
	isFolder bool
	template []segment // nil unless the path has placeholders
	// folder holds every output of a folder or a template, and ends in a slash; else it is empty.
	folder string
	// isStream is set for the writer, a FIFO or a device: nothing can lie beside those.
	isStream bool
}

// segment is literal text, then a placeholder if it has a key.
type segment struct {
	text, key string
	width     int
}

func (r *run) findDestination(ctx context.Context) (d destination, err error) {
	given := r.Output.Path
	if given == "" || given == standardStream {
		return destination{path: standardStream, isStream: true}, nil
	}
	d.path = joinPath(r.Output.Dir, given)
	if d.template, err = parseTemplate(d.path[:len(d.path)-len(given)], given); err != nil {
		return d, err
	}
	if d.template != nil {
		start := d.template[0].text
		d.folder = withoutDetours(folderOf(start))
		d.template[0].text = d.folder + start[len(folderOf(start)):]
		d.isFolder = endsAsFolder(given)
		return d, nil
	}
	d.path = withoutDetours(d.path)
	if d.isFolder = endsAsFolder(d.path); !d.isFolder {
		entry, found, err := r.stat(ctx, d.path)
		if found {
			d.isFolder, d.isStream = entry.IsDir, !entry.IsDir && entry.Identity == "" && !s3.IsURL(d.path)
		} else if err == nil && extensionOf(d.path) == "" {
			d.isFolder, err = r.readsMany(ctx)
		}
		if err != nil {
			return d, inFile(d.path, err)
		}
	}
	if d.isFolder {
		d.path = strings.TrimSuffix(d.path, "/") + "/"
		d.folder = d.path
	}
	return d, nil
}

// readsMany reports that the input is a model, a folder, a glob or several files, and is not joined.
func (r *run) readsMany(ctx context.Context) (bool, error) {
	paths := r.inputPaths()
	if r.Input.Join != "" || len(paths) > 1 || paths[0] == standardStream {
		return r.Input.Join == "" && len(paths) > 1, nil
	}
	path := joinPath(r.Input.Dir, paths[0])
	entry, found, err := r.stat(ctx, path)
	if !found {
		return store.IsPattern(paths[0]), inFile(path, err)
	}
	return entry.IsDir || strings.HasSuffix(path, hf.IndexSuffix), nil
}

func parseTemplate(prefix, path string) (segments []segment, err error) {
	for rest := path; ; prefix = "" {
		text, after, opens := strings.Cut(rest, "{")
		placeholder, after, closes := strings.Cut(after, "}")
		if !opens || !closes {
			if segments == nil {
				return nil, nil
			}
			return append(segments, segment{text: rest}), nil
		}
		s := segment{text: prefix + text}
		var digits string
		var padded bool
		if s.key, digits, padded = strings.Cut(placeholder, ":"); padded {
			s.width, err = strconv.Atoi(strings.TrimSuffix(digits, "d"))
		}
		if !slices.Contains([]string{"stem", "name", "index"}, s.key) || padded && (err != nil || s.key != "index" || s.width < 0 || s.width > 20) {
			return nil, invalidf("the output %q has {%s}; the placeholders are {stem}, {name}, {index} and {index:05}", path, placeholder)
		}
		segments, rest = append(segments, s), after
	}
}

func (d *destination) has(key string) bool {
	return slices.ContainsFunc(d.template, func(s segment) bool { return s.key == key })
}

// naming is what the placeholders of one output stand for.
type naming struct {
	input        match
	tensor       string
	index        int
	piece, count int // of a split; count is 0 if there is none
}

// below is the input's path below its folder.
func (n naming) below() string {
	if n.input.below == standardStream {
		return "stdin"
	}
	return n.input.below
}

// expand fills in the placeholders.
func (d *destination) expand(n naming) string {
	if d.template == nil {
		return d.path
	}
	var text strings.Builder
	for _, s := range d.template {
		text.WriteString(s.text)
		switch s.key {
		case "stem":
			text.WriteString(asFileName(stemOf(n.below()), ""))
		case "name":
			text.WriteString(asFileName(n.tensor, `/\:*?"<>|%`))
		case "index":
			fmt.Fprintf(&text, "%0*d", s.width, n.index)
		}
	}
	return text.String()
}

// folderFor is the folder of a unit's outputs, as far as that is known before its files are opened.
func (d *destination) folderFor(u *unit) string {
	path := d.expand(naming{input: u.origin(), index: u.index})
	if d.isFolder {
		path += u.origin().below
	}
	return folderOf(path)
}

func (d *destination) pathFor(n naming, f *format.Format, keepsFormat bool) string {
	path, below := d.expand(n), n.below()
	if d.isFolder {
		if !keepsFormat || filepath.Ext(below) == "" {
			below = strings.TrimSuffix(below, filepath.Ext(below)) + f.Extensions[0]
		}
		path += withoutClimbing(below)
	}
	if n.count > 0 && !d.has("index") {
		extension := filepath.Ext(path)
		path = fmt.Sprintf("%s-%05d-of-%05d%s", strings.TrimSuffix(path, extension), n.piece+1, n.count, extension)
	}
	return path
}

// asFileName escapes, as in a URL, whatever would make a name more than one visible file name.
func asFileName(name, unsafe string) string {
	var text strings.Builder
	for i, r := range name {
		if unicode.IsControl(r) || strings.ContainsRune(unsafe, r) || i == 0 && r == '.' && (unsafe != "" || strings.Trim(name, ".") == "") {
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&text, "%%%02X", b)
			}
		} else if r == unicode.ReplacementChar && !strings.HasPrefix(name[i:], string(r)) {
			text.WriteByte(name[i])
		} else {
			text.WriteRune(r)
		}
	}
	return text.String()
}

// withoutClimbing keeps a path below its folder. An object's key may hold "..".
func withoutClimbing(path string) string {
	names := strings.Split(filepath.ToSlash(path), "/")
	for i, name := range names {
		if name == ".." {
			names[i] = "%2E."
		}
	}
	return strings.Join(names, "/")
}

// formatWritten is formatFor before the outputs are planned. It is nil if there are none, or if they will be refused.
func (r *run) formatWritten(input *format.Format) *format.Format {
	if !r.needsTensors {
		return nil
	}
	f, _ := r.formatFor(input)
	return f
}

// formatFor picks the format of the outputs of an input.
func (r *run) formatFor(input *format.Format) (*format.Format, error) {
	d := &r.destination
	path := d.path
	if d.template != nil {
		path = d.template[len(d.template)-1].text
	}
	named := formatByExtension(path)
	switch {
	case r.outputFormat == &raw.Format && named != nil && named != &raw.Format && !d.isFolder:
		return nil, invalidf("the output %s is named as %s, and its format is raw; end it in .bin, or set format: %[2]s", d.path, named.Name)
	case r.outputFormat != nil:
		return r.outputFormat, nil
	case named != nil && !d.isFolder:
		return named, nil
	case d.isFolder || d.isStream || extensionOf(path) == "":
		return input, nil
	}
	return nil, invalidf("the output %s has the extension of no format; end it with / for a folder, or give its format: %s", d.path, formatList())
}
