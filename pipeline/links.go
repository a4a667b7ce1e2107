package pipeline

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
)

// withoutDetours drops each "name/.." whose folder is missing. It would lead nowhere in the plan, and somewhere once made.
func withoutDetours(path string) string {
	if s3.IsURL(path) || !strings.Contains(path, "..") {
		return path
	}
	kept := ""
	for name := range strings.SplitAfterSeq(filepath.ToSlash(path), "/") {
		last := strings.TrimRight(kept, "/")
		for strings.HasSuffix(last, "/.") {
			last = strings.TrimRight(strings.TrimSuffix(last, "."), "/")
		}
		if (name == "../" || name == "..") && last != "" && !strings.Contains(last, "{") {
			if _, err := os.Lstat(last); errors.Is(err, fs.ErrNotExist) {
				kept, name = folderOf(last), "./"
			}
		}
		kept += name
	}
	return kept
}

// linkChain gives a path and each that it leads to as a symbolic link. The last need not exist.
func (r *run) linkChain(path string) []string {
	const mostLinks = 40
	chain := []string{path}
	for len(chain) <= mostLinks && path != standardStream && !s3.IsURL(path) {
		link := r.realPath(path)
		target, err := os.Readlink(link)
		if err != nil || inside(link, "/proc") { // /dev/stdout and its kin stand for a descriptor
			break
		}
		if !filepath.IsAbs(target) {
			target = folderOf(path) + target
		}
		path, chain = target, append(chain, target)
	}
	return chain
}

// writtenChain is linkChain for an output. Only the link that the user named as the output is written through.
func (r *run) writtenChain(path string) []string {
	if path != r.outputPath {
		return []string{path}
	}
	return r.linkChain(path)
}

// targetOf gives the file that writing to a path makes or replaces.
func (r *run) targetOf(path string) string { return last(r.writtenChain(path)) }

func last(chain []string) string { return chain[len(chain)-1] }

// existing describes what writing to a path would replace. A path with ".." may lead there only once its folders are made.
func (r *run) existing(ctx context.Context, path string) (store.Existing, error) {
	if target := r.targetOf(path); strings.Contains(target, "..") {
		path = r.realPath(target)
	}
	return r.storeOf(path).Existing(ctx, path)
}

// attachSidecar looks beside a link and then beside its target, since a hub's cache links both files.
func (r *run) attachSidecar(ctx context.Context, path string, file *format.File, options format.ReadOptions) (opened []store.OpenInput, err error) {
	for _, codes := range r.linkChain(path) {
		if opened, err = sidecar.Attach(ctx, r.storeOf(path), codes, file, options); len(opened) > 0 || err != nil {
			break
		}
	}
	return opened, err
}

// rawOptions fills in a raw file's type and shape from the sidecar that attachSidecar would find.
func (r *run) rawOptions(ctx context.Context, path string, options format.ReadOptions) (_ format.ReadOptions, err error) {
	for _, codes := range r.linkChain(path) {
		if options, err = sidecar.RawOptions(ctx, r.storeOf(path), codes, options); err != nil {
			break
		}
	}
	return options, err
}

// sidecarsOfLinks lists the sidecars beside the links that lead to an output. They would be found before the
// one beside the file itself, and so are removed.
func (r *run) sidecarsOfLinks(ctx context.Context, o *output) (paths []string, err error) {
	chain := r.writtenChain(o.path)
	for _, link := range chain[:len(chain)-1] {
		path, err := sidecar.Beside(ctx, r.storeOf(link), link)
		if err != nil {
			return nil, err
		}
		own := r.placeOf(cmp.Or(o.sidecar, sidecar.Usual(o.target)).Path())
		if path != "" && r.placeOf(path) != own && r.placeOf(last(r.linkChain(path))) != own {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// sidecarSteps publishes a lone tensor with its sidecar beside the file itself.
func (r *run) sidecarSteps(ctx context.Context, w *written) ([]store.Step, error) {
	stale, err := r.sidecarsOfLinks(ctx, w.output)
	if err != nil {
		return nil, err
	}
	steps, err := sidecar.Steps(ctx, r.storeOf(w.path), w.target, w.data, w.parameters)
	for _, path := range stale {
		steps = append(steps, store.Step{Path: path})
	}
	return steps, err
}
