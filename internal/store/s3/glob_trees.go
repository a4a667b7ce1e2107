package s3

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/store"
)

// parallelProbes is how many folders are searched for the markers of a tree at once.
const parallelProbes = 16

// GlobTrees implements store.TreeReader. It lists at most one page of each tree's objects.
func (s *Store) GlobTrees(ctx context.Context, pattern string, signs store.TreeSigns) (store.Matches, error) {
	g := &treeGlob{signs: signs}
	err := g.run(ctx, s, pattern)
	g.found.Settle()
	return g.found, failed("list", pattern, err)
}

// treeGlob is one call of GlobTrees. Its names start below the folder of the search.
type treeGlob struct {
	*search
	signs store.TreeSigns
	found store.Matches
	// last is the name of the latest tree, with a slash. A listing has all of a tree's objects together.
	last string
}

func (g *treeGlob) run(ctx context.Context, s *Store, pattern string) (err error) {
	if g.search, err = s.newSearch(ctx, pattern); err != nil {
		return err
	}
	for more := true; more && err == nil; {
		more, err = g.listUpToTree(ctx)
	}
	return err
}

// listUpToTree lists pages until one ends inside a tree. It then moves the request past that tree, and reports true.
func (g *treeGlob) listUpToTree(ctx context.Context) (more bool, err error) {
	for page, err := range g.at.listPages(ctx, g.request) {
		if err == nil {
			err = g.addPage(ctx, page)
		}
		if err != nil {
			return false, err
		}
		if !aws.ToBool(page.IsTruncated) || len(page.Contents) == 0 || g.request.Delimiter != nil {
			continue
		}
		tree, err := g.treeAround(ctx, g.nameOf(page.Contents[len(page.Contents)-1].Key))
		if err != nil {
			return false, err
		}
		// No character sorts after this one. If a key has it too, the listing just goes on.
		past := *g.at.key + tree + "/\U0010FFFF"
		if tree != "" && past > aws.ToString(g.request.StartAfter) {
			g.addTree(tree)
			g.request.StartAfter = &past
			return true, nil
		}
	}
	return false, nil
}

func (g *treeGlob) addPage(ctx context.Context, page *sdk.ListObjectsV2Output) error {
	for _, object := range page.Contents {
		name := g.nameOf(object.Key)
		if g.last != "" && strings.HasPrefix(name, g.last) {
			continue
		}
		if tree := g.treeShownBy(name); tree != "" {
			g.addTree(tree)
		} else if g.matches(name) {
			g.found.Files = append(g.found.Files, g.keep(name, object))
		}
	}

	// A listing of one level gives only the names of its folders.
	trees := make([]string, len(page.CommonPrefixes))
	err := parallel.ForEach(ctx, len(trees), parallelProbes, func(i int) (err error) {
		trees[i], err = g.treeAround(ctx, g.nameOf(page.CommonPrefixes[i].Prefix))
		return err
	})
	for _, tree := range trees {
		if tree != "" {
			g.addTree(tree)
		}
	}
	return err
}

// addTree also drops the tree's own objects, which may come before its marker, so that they take no memory.
func (g *treeGlob) addTree(name string) {
	g.last = name + "/"
	g.found.Trees = append(g.found.Trees, g.folder+name)
	files := g.found.Files
	for len(files) > 0 && strings.HasPrefix(files[len(files)-1], g.folder+g.last) {
		files = files[:len(files)-1]
	}
	g.found.Files = files
}

// treeShownBy gives the matching tree that an object is in, if the object's name shows that, or else "".
func (g *treeGlob) treeShownBy(name string) string {
	isMarker := slices.Contains(g.signs.Markers, path.Base(name))
	for _, folder := range foldersOf(name) {
		if (g.signs.Names(folder) || isMarker && folder == path.Dir(name)) && g.matches(folder) {
			return folder
		}
	}
	return ""
}

// treeAround is treeShownBy that asks the server.
func (g *treeGlob) treeAround(ctx context.Context, name string) (string, error) {
	for _, folder := range foldersOf(name) {
		if !g.matches(folder) {
			continue
		}
		if isTree, err := g.signs.Show(ctx, g.store, g.folder+folder); isTree || err != nil {
			return folder, err
		}
	}
	return "", nil
}

// foldersOf gives "a" and "a/b" for "a/b/c".
func foldersOf(name string) (folders []string) {
	for end := range len(name) {
		if name[end] == '/' {
			folders = append(folders, name[:end])
		}
	}
	return folders
}
