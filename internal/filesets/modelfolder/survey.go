package modelfolder

import (
	"context"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/model/hf"
)

// This file finds the folders that may hold several sets of weights; see hf.Kind.

// findKind returns what a folder stands for if it is of one of some kinds, and else nil.
// The user gave it as a path. An error becomes the Refusal of one match, so that other inputs can go on.
func findKind(ctx context.Context, f *inputs.Finder, given, folder string, kinds []hf.Kind) []inputs.Match {
	if len(kinds) == 0 {
		return nil
	}
	names, err := listFiles(ctx, f.Opener, folder)
	var contents *hf.Contents
	for i := 0; i < len(kinds) && err == nil && contents == nil; i++ {
		contents, err = kinds[i].Survey(listingOf(ctx, f, folder, names))
	}
	if err == nil && contents == nil {
		return nil
	}
	var matches []inputs.Match
	if err == nil {
		matches, err = matchesOf(f, given, folder, contents)
	}
	if err != nil {
		return []inputs.Match{{Path: given, Below: belowOf(f, folder), Refusal: err}}
	}
	return matches
}

// listFiles lists the files below a model's folder, without the outputs of an earlier run.
func listFiles(ctx context.Context, o *inputs.Opener, folder string) ([]string, error) {
	names, err := o.Stores.List(ctx, folder, "**/*")
	if o.WritesBelow(folder) {
		names = slices.DeleteFunc(names, func(name string) bool { return o.IsOutput(folder + name) })
	}
	return names, err
}

func listingOf(ctx context.Context, f *inputs.Finder, folder string, names []string) hf.Listing {
	read := func(name string) ([]byte, error) {
		opened := inputs.NewSource()
		defer opened.Close()
		text, err := f.ReadJSON(ctx, opened, folder+name)
		return text, errs.InFile(folder+name, err)
	}
	return hf.Listing{Path: folder, Names: names, Read: read}
}

// matchesOf returns one match for a folder that is written as a folder, and else one for each set of weights.
func matchesOf(f *inputs.Finder, given, folder string, c *hf.Contents) (matches []inputs.Match, err error) {
	if err := checkDestination(f, folder, c); err != nil {
		return nil, err
	}
	if writesFolder(f.Opener) {
		whole := &found{folder: folder, sets: c.Sets, contents: c}
		return []inputs.Match{whole.match(given, belowOf(f, folder))}, nil
	}
	if unread := slices.Concat(c.LeftOut, c.Unconverted); len(unread) > 0 {
		f.Report.Notice(fmt.Sprintf("these weights in %s are not read: %s", given, errs.SomeOf(unread)))
	}
	for _, set := range c.Sets {
		m := &found{folder: folder, sets: []hf.WeightSet{set}}
		if len(c.Sets) == 1 && set.Loader == hf.Transformers {
			return []inputs.Match{m.match(given, belowOf(f, folder))}, nil
		}
		// A set has the same Below with and without shards, so that diff pairs the two.
		matches = append(matches, m.match(folder+set.Entry(), set.Folder+set.Whole))
	}
	return matches, nil
}

// checkDestination refuses an output that has no room for all the sets, or that would hide one of them.
func checkDestination(f *inputs.Finder, folder string, c *hf.Contents) error {
	d := f.Destination
	if d == nil {
		return nil
	}
	if len(c.Sets) > 1 && !d.IsFolder && !d.IsTemplate() && !joinsTensors(f.Opener) {
		return errs.Invalidf("it holds %d sets of weights, and the output is one file; write to a folder, whose path ends in /, "+
			"or read one set, such as %s", len(c.Sets), folder+c.Sets[0].Entry())
	}
	for _, component := range c.Components {
		if f.WritesBelow(folder) && f.Stores.Canonical(folder+component) == f.Stores.Canonical(d.Folder) {
			return errs.Invalidf("the output %s is a component of the input, and an input is never changed; write elsewhere", d.Folder)
		}
	}
	return nil
}
