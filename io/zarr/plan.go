package zarr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/blosc"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// output is an array that is to be written.
type output struct {
	*array
	tensor *format.Tensor
	// origin is the array that the tensor was read from, if any.
	origin *array
	// isParameter is set for the scales and zero points of another output.
	isParameter bool
}

// planner lays out one store.
type planner struct {
	version int
	options format.WriteOptions
	// origin is the store that the tensors were read from, or an empty one.
	origin  *hierarchy
	outputs []*output
	others  []otherFile
	notices []string
}

func plan(file *format.File, options format.WriteOptions, version int) (*format.Layout, error) {
	p := &planner{version: version, options: options, origin: &hierarchy{}}
	if origin, ok := file.Native.(*hierarchy); ok {
		p.origin = origin
	}
	named, err := quantrecord.Flatten(file.Tensors)
	if err != nil {
		return nil, err
	}
	if options.Nameless && len(named) == 1 {
		named[0].Name = ""
		p.origin = &hierarchy{chosen: p.origin.chosen}
	} else if err := checkPaths(named); err != nil {
		return nil, err
	}
	if err := p.checkGridOptions(file.Tensors); err != nil {
		return nil, err
	}
	for i, each := range named {
		o, err := p.newOutput(each, i > 0 && each.Name != each.Tensor.Name)
		if err != nil {
			return nil, inTensor(each.Name, err)
		}
		p.outputs = append(p.outputs, o)
	}
	p.noteOtherRanks()
	documents, err := p.documents(file.Metadata)
	if err != nil {
		return nil, err
	}
	return p.layout(documents)
}

func inTensor(name string, err error) error {
	if name == "" {
		return err
	}
	return fmt.Errorf("tensor %q: %w", name, err)
}

// checkPaths refuses names that cannot be paths of arrays in one store. A slash in a name makes a group.
func checkPaths(named []quantrecord.Named) error {
	const longestName = 255
	reserved := []string{"", nodeFile, arrayFile, groupFile, attributesFile, consolidatedFile}
	isArray := map[string]bool{}
	for _, each := range named {
		isArray[each.Name] = true
	}
	for _, each := range named {
		for name := range strings.SplitSeq(each.Name, "/") {
			isOdd := !utf8.ValidString(name) || strings.ContainsAny(name, "\\\x00") || len(name) > longestName
			if isOdd || slices.Contains(reserved, name) || name[0] == '.' {
				return fmt.Errorf("the name %q cannot be the path of a Zarr array; rename the tensor", each.Name)
			}
		}
		groups := ancestorsOf(each.Name)
		if len(groups) > maxDepth {
			return fmt.Errorf("the slashes in %q nest groups past the limit of %d; rename the tensor", each.Name, maxDepth)
		}
		if i := slices.IndexFunc(groups, func(group string) bool { return isArray[group] }); i >= 0 {
			return fmt.Errorf("%q would be both an array and the group of %q; rename one", groups[i], each.Name)
		}
	}
	return nil
}

// newOutput decides how a tensor is stored.
func (p *planner) newOutput(named quantrecord.Named, isParameter bool) (o *output, err error) {
	t := named.Tensor
	o = &output{tensor: t, isParameter: isParameter}
	shape := append(tensor.Shape{}, t.Shape...) // a scalar's may be nil, which JSON would give as null
	o.array = &array{path: named.Name, version: p.version, shape: shape, typ: t.Type, order: cOrder(len(t.Shape))}
	o.origin, _ = t.Native.(*array)
	if _, err := typeText(t.Type, p.version); err != nil {
		return nil, err
	}
	o.keys = keyEncoding{prefixed: true, separator: "/"}
	if p.version == 2 {
		o.keys = keyEncoding{separator: "."}
		if o.origin != nil && o.origin.version == 2 {
			o.keys = o.origin.keys
		}
	}
	if err := p.chooseGrid(o); err != nil {
		return nil, err
	}
	if err := p.chooseCodecs(o); err != nil {
		return nil, err
	}
	return o, nil
}

func (p *planner) chooseCodecs(o *output) (err error) {
	if o.origin != nil {
		o.compression = o.origin.compression
		o.checksum = p.version == 3 && (o.origin.checksum || o.origin.innerChecksum)
	}
	if p.options.Compression != "" || o.origin == nil {
		if o.compression, err = parseCompression(cmp.Or(p.options.Compression, "zstd")); err != nil {
			return err
		}
	}
	switch {
	case o.compressor == zlibCompressor && p.version == 3 && p.options.Compression != "":
		return errors.New("version 3 has no zlib; use gzip, which compresses the same, or the format zarr-v2")
	case o.compressor == zlibCompressor && p.version == 3:
		o.compressor = gzipCompressor
	case o.compressor == bloscCompressor && o.chunkBytes() > blosc.MaxChunk:
		return fmt.Errorf("chunks of %v are past Blosc's limit of 2 GiB; give smaller chunks, or another compression", o.chunk)
	case o.compressor == bloscCompressor && o.streams():
		o.checksum = false // the start of such a chunk is written last
	}
	return nil
}

// documents gives all the metadata, in the order in which it must appear: the root's last.
func (p *planner) documents(metadata []format.Pair) (documents []document, err error) {
	if err := p.nameDimensions(); err != nil {
		return nil, err
	}
	paths := p.newPaths()
	groups := p.groups(metadata, paths)
	if err := cmp.Or(p.checkMultiscales(groups), p.checkMembers(groups), p.checkMerged(), p.checkCoordinatesInReach()); err != nil {
		return nil, err
	}
	for _, o := range p.outputs {
		if err := o.describe(paths); err != nil {
			return nil, inTensor(o.path, err)
		}
		if q := o.tensor.Quant; q != nil {
			o.attributes = o.attributes.With(quantrecord.Key, pyjson.Encode(quantrecord.Of(q)))
		}
	}
	p.referToScalars(groups)
	p.dropStaleTransforms()
	p.others = p.otherFilesIn(groups)

	for _, o := range p.outputs {
		typ, _ := typeText(o.typ, p.version) // newOutput has checked it
		if p.version == 2 {
			documents = append(documents, o.documents2(typ)...)
		} else {
			documents = append(documents, o.documents3(typ)...)
		}
	}
	for _, g := range slices.Backward(groups) {
		if p.version == 2 {
			documents = append(documents, g.documents2()...)
		} else {
			documents = append(documents, g.documents3()...)
		}
	}
	switch {
	case !p.origin.consolidated:
		return documents, nil
	case p.version == 2:
		return consolidated2(documents), nil
	}
	return consolidated3(documents), nil
}

// groups lists those that hold the outputs, and those of the input that held no arrays. They are sorted by path.
func (p *planner) groups(metadata []format.Pair, newPaths map[string]string) (groups []group) {
	if len(p.outputs) == 1 && p.outputs[0].path == "" {
		return nil
	}
	attributes, heldArrays := map[string]pyjson.Object{}, map[string]bool{}
	for _, a := range p.origin.arrays {
		for _, path := range ancestorsOf(a.path) {
			heldArrays[path] = true
		}
	}
	paths := []string{""}
	isArray := map[string]bool{}
	for _, o := range p.outputs {
		paths = append(paths, ancestorsOf(o.path)...)
		isArray[o.path] = true
	}
	for _, g := range p.origin.groups {
		attributes[g.path] = g.attributes
		lineage := append(ancestorsOf(g.path), g.path)
		if !heldArrays[g.path] && !slices.ContainsFunc(lineage, func(path string) bool { return isArray[path] }) {
			paths = append(paths, lineage...)
		}
	}
	for _, pair := range metadata {
		attributes[""] = attributes[""].With(pair.Key, pyjson.Encode(pair.Value))
	}
	slices.Sort(paths)
	moved := p.movedGroups()
	for _, path := range slices.Compact(paths) {
		old := cmp.Or(moved[path], path) // the root keeps its own attributes
		groups = append(groups, group{path, withNewReferences(attributes[old], old, path, newPaths)})
	}
	return groups
}
