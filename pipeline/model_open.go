package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/safetensors"
)

// openModel is a model folder whose files are open.
type openModel struct {
	folder   string // empty, or with a final slash
	whole    string // what the weights are called if they are one file
	index    *hf.Index
	config   *hf.Config // nil if there is none
	shards   []string
	metadata [][]format.Pair // by shard
	side     []sideFile      // only if the output is a folder
}

type sideFile struct {
	name string
	store.OpenInput
}

var errPickledModel = errors.New("the model's weights are a pickle, as torch.save writes, which tproc never runs; " +
	"download its safetensors, or save it again with save_pretrained")

// filesAmong says which of some paths are files.
func (r *run) filesAmong(ctx context.Context, paths ...string) (map[string]bool, error) {
	isFile := map[string]bool{}
	for _, path := range paths {
		entry, found, err := r.stat(ctx, path)
		if err != nil {
			return nil, inFile(path, err)
		}
		isFile[path] = found && !entry.IsDir
	}
	return isFile, nil
}

// modelMatch is the model that an index, or the one file of weights in a model's folder, stands for.
func (r *run) modelMatch(given, entry string) match {
	name := filepath.Base(r.placeOf(folderOf(entry)))
	return match{path: given, below: name + ".safetensors", model: entry}
}

// findModel gives the model that a folder holds, or nothing if it is a plain folder.
func (r *run) findModel(ctx context.Context, folder string) ([]match, error) {
	if r.inputFormat != nil && r.inputFormat != &safetensors.Format {
		return nil, nil
	}
	index, whole := joinPath(folder, hf.IndexName), joinPath(folder, hf.WeightsName)
	if folder == "." {
		index, whole = "./"+index, "./"+whole
	}
	config := joinPath(folder, hf.ConfigName)
	isFile, err := r.filesAmong(ctx, index, config, whole)
	indexed := isFile[index]
	switch {
	case !indexed && !isFile[config]:
		return nil, err
	case isFile[whole]:
		if indexed {
			r.notice(fmt.Sprintf("%s is read, as transformers would; to read the shards, name %s", whole, index))
		}
		return []match{r.modelMatch(folder, whole)}, nil
	case indexed:
		return []match{r.modelMatch(folder, index)}, nil
	}
	names, err := r.list(ctx, folderOf(whole), "*")
	switch {
	case err != nil:
		return nil, inFile(folder, err)
	case slices.ContainsFunc(names, func(name string) bool { return hf.WholeName(name) == hf.WeightsName }):
		return nil, &Error{File: folder, Err: fmt.Errorf("the model has shards but no %s, so it may not be whole; to read them anyway, use a glob", hf.IndexName)}
	case slices.ContainsFunc(names, hf.IsPickle) && !slices.ContainsFunc(names, r.belongsInFolder):
		return nil, &Error{File: folder, Err: errPickledModel}
	}
	return nil, nil
}

// list gives the names below a folder, with slashes, that match a pattern.
func (r *run) list(ctx context.Context, folder, pattern string) ([]string, error) {
	paths, err := r.storeOf(folder).Glob(ctx, store.EscapePattern(folder)+pattern)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(filepath.ToSlash(path), filepath.ToSlash(folder))
	}
	return paths, nil
}

// readText reads an index or a config.
func (r *run) readText(ctx context.Context, s *source, path string) ([]byte, error) {
	in, err := r.openInput(ctx, s, path)
	if err != nil {
		return nil, err
	}
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	const copies = 3 // the text, its members, and what they decode to
	if err := r.readOptions().Afford(copies*size, "it"); err != nil {
		return nil, err
	}
	text := make([]byte, size)
	if err := format.ReadFull(in, text, 0, "its JSON"); err != nil {
		return nil, err
	}
	// Editors on Windows start a file with a byte-order mark.
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, err
}

// openModel makes one part of all the shards of a model.
func (r *run) openModel(ctx context.Context, s *source, found match) (p part, err error) {
	m := &openModel{folder: folderOf(found.model)}
	p = part{path: found.path, format: &safetensors.Format, model: m}
	if hf.IsPickle(found.model) {
		return p, errPickledModel
	}
	if r.Input.Shape != nil || r.Input.Offset != 0 {
		return p, invalidf("shape and offset are for raw files, and this is a model")
	}
	entry := found.model[len(m.folder):]
	m.whole = strings.TrimSuffix(entry, hf.IndexSuffix)
	if m.shards = []string{entry}; m.whole != entry {
		text, err := r.readText(ctx, s, found.model)
		if err == nil {
			m.index, err = hf.ParseIndex(text)
		}
		if err == nil {
			err = r.affordModel(m.index.Tensors(), 0)
		}
		if err != nil {
			return p, inFile(found.model, err)
		}
		m.shards = m.index.Files
	}
	path := m.folder + hf.ConfigName
	text, err := r.readText(ctx, s, path)
	if err == nil {
		m.config, err = hf.ParseConfig(text)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return p, inFile(path, err)
	}
	if p.file, err = r.readShards(ctx, s, m); err != nil {
		return p, err
	}
	if err := hf.Recognize(p.file, m.config, false); err != nil {
		return p, err
	}
	if r.writesModelFolder() {
		return p, r.openSideFiles(ctx, s, m, entry)
	}
	return p, r.affordModel(len(p.file.Tensors), len(p.file.Tensors))
}

func (m *openModel) metadataOf(t *lazy.Tensor) []format.Pair {
	return m.metadata[hf.OriginOf(t.Native).File]
}

func (r *run) readShards(ctx context.Context, s *source, m *openModel) (*format.File, error) {
	files := make([]*format.File, len(m.shards))
	m.metadata = make([][]format.Pair, len(m.shards))
	err := forEach(ctx, len(files), r.openers(), func(i int) error {
		path := m.folder + m.shards[i]
		if hf.IsPickle(path) {
			return errPickledModel
		}
		in, err := r.openInput(ctx, s, path)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the index names the shard %q, which is missing; download it again", m.shards[i])
		}
		if err == nil {
			files[i], err = safetensors.Format.Read(ctx, in, r.readResources())
		}
		if err == nil {
			m.metadata[i] = files[i].Metadata
		}
		return inFile(path, err)
	})
	if err != nil || m.index == nil {
		return files[0], err
	}
	return m.index.Merge(files)
}

// Limits of what counts as a model's small files.
const (
	maxSideBytes = 256 << 20
	maxSideFiles = 10_000
)

func (r *run) openSideFiles(ctx context.Context, s *source, m *openModel, entry string) error {
	names, err := r.list(ctx, m.folder, "**/*")
	if err != nil {
		return err
	}
	if outputs := r.placeOf(r.destination.folder); inside(outputs, r.placeOf(m.folder)) {
		names = slices.DeleteFunc(names, func(name string) bool { return inside(r.placeOf(m.folder+name), outputs) })
	}
	names, left := hf.SideFiles(names, append([]string{entry, hf.ConfigName}, m.shards...))
	if len(names) > maxSideFiles {
		return fmt.Errorf("the folder holds %d files besides the model's, past the limit of %d; move them out", len(names), maxSideFiles)
	}
	for _, name := range names {
		path := m.folder + name
		// It was just listed, so a missing one is a link that leads nowhere, as in a download that was cut off.
		found, err := r.storeOf(path).Stat(ctx, path)
		if err != nil {
			return inFile(path, err)
		}
		if found.Size > maxSideBytes || found.Version == "" {
			left = append(left, name)
			continue
		}
		in, err := r.openBytes(ctx, s, path)
		if err != nil {
			return inFile(path, err)
		}
		m.side = append(m.side, sideFile{name, in})
	}
	if len(left) > 0 {
		r.notice("these are neither the model's weights nor small files, and are left out: " + someOf(left))
	}
	return nil
}

// someOf quotes the first few of many names.
func someOf(names []string) string {
	const shown = 4
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	if len(names) > shown {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(quoted, ", ")
}

// recognizeLone finds the checkpoint layouts in a safetensors file that is read by itself.
func recognizeLone(p part) error {
	return hf.Recognize(p.file, nil, hf.WholeName(p.path) != p.path && !strings.HasSuffix(p.path, "-of-00001.safetensors"))
}
