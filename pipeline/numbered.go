package pipeline

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// findNumbered gives a file that an output template with {index} spells for an index of count or more, or "".
// The function spell gives the path for an index. If that ends in a slash, any file in the folder counts.
// An input, which isInput knows by its identity, does not.
func (r *run) findNumbered(ctx context.Context, spell func(index int) string, count int, isInput func(identity string) bool) (string, error) {
	first := spell(0)
	start := commonPrefix(first, spell(math.MaxInt))
	folder := folderOf(start)
	names, err := r.sortedNames(ctx, folder, "*[0-9]*"+strings.Repeat("/*", strings.Count(first[len(folder):], "/")))
	if err != nil {
		return "", err
	}
	prefix := start[len(folder):]
	at, _ := slices.BinarySearch(names, prefix)
	for _, name := range names[at:] {
		rest, matches := strings.CutPrefix(name, prefix)
		if !matches {
			break
		}
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
		index, err := strconv.Atoi(digits)
		if err != nil || index < count {
			continue
		}
		path, spelled := folder+name, spell(index)
		if path != spelled && (!endsAsFolder(spelled) || !strings.HasPrefix(path, spelled)) {
			continue
		}
		if file, err := r.existing(ctx, path); err != nil || !isInput(file.Identity) {
			return path, err
		}
	}
	return "", nil
}

func commonPrefix(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// sortedNames lists a folder once, however many inputs are written to it. The names are in byte order.
func (r *run) sortedNames(ctx context.Context, folder, pattern string) ([]string, error) {
	list, _ := r.listings.LoadOrStore([2]string{folder, pattern}, sync.OnceValues(func() ([]string, error) {
		names, err := r.list(ctx, folder, pattern)
		slices.Sort(names)
		return names, err
	}))
	return list.(func() ([]string, error))()
}

// checkNumberedInputs refuses a run that numbers its inputs with {index}, and has fewer than an earlier one had.
func (r *run) checkNumberedInputs(ctx context.Context, s *survey) error {
	d := &r.destination
	if !d.has("index") || d.has("name") || r.Output.Split != (Split{}) {
		return nil
	}
	if d.has("stem") {
		return r.checkRenumbered(ctx, s)
	}
	spell := func(index int) string { return d.expand(naming{index: index}) }
	leftover, err := r.findNumbered(ctx, spell, r.units, func(identity string) bool { return s.inputs[identity] != "" })
	if err != nil || leftover == "" {
		return err
	}
	return leftoverError(leftover, r.units)
}

// checkRenumbered refuses a template with {index} and {stem} if an earlier run gave one of the inputs another index.
func (r *run) checkRenumbered(ctx context.Context, s *survey) error {
	d := &r.destination
	expression, depth := "^", 0
	for i, segment := range d.template {
		text := segment.text
		if i == 0 {
			text = text[len(d.folder):]
		}
		depth += strings.Count(text, "/")
		expression += regexp.QuoteMeta(text) + map[string]string{"index": `\d+`, "stem": `(?P<stem>[^/]+)`}[segment.key]
	}
	spelled, err := regexp.Compile(expression + "$")
	if err != nil || d.isFolder {
		return nil // a name that is not UTF-8 cannot be matched
	}
	names, err := r.sortedNames(ctx, d.folder, "*"+strings.Repeat("/*", depth))
	stems, outputs := map[string]bool{}, map[string]bool{}
	for _, u := range s.units {
		if u.unit != nil {
			stems[asFileName(stemOf(naming{input: u.origin()}.below()), "")] = true
		}
		for _, path := range u.paths {
			outputs[path] = true
		}
	}
	for _, name := range names {
		if found := spelled.FindStringSubmatch(name); found != nil && stems[found[spelled.SubexpIndex("stem")]] && !outputs[d.folder+name] {
			return invalidf("%s would be left over from an earlier run, which gave that input another index; remove the earlier files, or write elsewhere", d.folder+name)
		}
	}
	return err
}
