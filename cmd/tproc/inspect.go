package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tproc/tproc/internal/analysis"
	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/pipeline/spec"
	"github.com/tproc/tproc/tensor"
)

// maxMetadata is the most characters of a metadata value shown without --all.
const maxMetadata = 80

// inspector is the inspect command.
type inspector struct {
	viewer
	values, all bool
	layout      string
}

func inspectCommand(c *console) *cobra.Command {
	in := &inspector{viewer: viewer{console: c}}
	cmd := &cobra.Command{
		Use:   "inspect FILE...",
		Short: "Show names, types, shapes and quantization, from the headers",
		Long: `Show what files hold, from their headers alone. FILE may also be a glob, a
folder, an s3:// URL, or - for standard input. Tensors that differ only in the
numbers in their names are shown once.`,
		Example: `  tproc inspect model.safetensors
  tproc inspect weights.npz --tensors 'fc1*' --values
  tproc inspect images.npy --image sheet.png`,
		Args: wantArgs(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, paths []string) error { return in.run(cmd.Context(), paths) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&in.values, "values", false, "print the corners of each tensor, as NumPy does")
	flags.BoolVarP(&in.all, "all", "a", false, "list every tensor, and metadata in full")
	flags.StringVar(&in.picture, "image", "", "draw the first images, or a heat map of a matrix, into this PNG `FILE`")
	flags.StringVar(&in.layout, "layout", "",
		"the `AXES` for --image: "+strings.Join(analysis.Layouts(), ", ")+" (default from the shape)")
	completeWords(cmd, "layout", analysis.Layouts())
	in.addFlags(cmd)
	return cmd
}

func (in *inspector) run(ctx context.Context, paths []string) error {
	if _, err := in.pictureFormat("image", "png"); err != nil {
		return err
	}
	in.layout = strings.ToLower(in.layout)
	switch {
	case in.layout != "" && in.picture == "":
		return usagef("--layout says how to draw; add --image FILE.png")
	case in.layout != "" && !slices.Contains(analysis.Layouts(), in.layout):
		return usagef("unknown layout %q; %s", in.layout, spec.Suggest(in.layout, analysis.Layouts()))
	}
	inputs, err := in.find(ctx, paths)
	if err != nil {
		return err
	}
	defer inputs.Close()
	options := analysis.InspectOptions{Values: in.values}
	picture := &analysis.Picture{}
	if in.picture != "" {
		if inputs.Len() > 1 {
			return usagef("--image draws one file, and there are %d; name one, or add --join stack", inputs.Len())
		}
		options.Also = func(file *catalog.Contents) error {
			drawn, err := analysis.Draw(ctx, file, analysis.Layout(in.layout))
			if err == nil {
				picture = drawn
			}
			return err
		}
	}
	files, failures, err := analysis.Inspect(ctx, inputs, options)
	if err == nil && in.picture != "" && failures == nil {
		err = inputs.Publish(ctx, picture.PNG)
	}
	if err != nil {
		return err
	}
	return conclude(&in.viewer, inputs, "files", files, failures, picture.Caption, func() error {
		for i, file := range files {
			if err := in.printFile(file, strings.Repeat("\n", min(i, 1))); err != nil {
				return err
			}
		}
		return nil
	})
}

func (in *inspector) printFile(file *analysis.Description, before string) error {
	paint := painter(in.stdout)
	var count, bytes int64
	for _, t := range file.Tensors {
		count += t.Shape.Count()
		bytes += t.Bytes
	}
	text := fmt.Sprintf("%s%s: %s, %s, %s in %s\n", before, paint(bold, safe(file.File)), file.Format,
		counted(len(file.Tensors), "tensor"), countedValues(count), formatBytes(bytes))
	for _, t := range []*table{in.tensorTable(file.Tensors), columnTable(file.Columns), in.metadataTable(file.Metadata)} {
		text += t.render(paint)
	}
	err := in.print(text)
	for _, t := range file.Tensors {
		if !in.values || err != nil {
			break
		}
		values := t.NoValues
		if t.Values != nil {
			values = t.Values.String()
		}
		err = in.print("\n" + paint(bold, safe(t.Name)) + "\n" + values + "\n")
	}
	return err
}

func countedValues(count int64) string {
	if count == 1 {
		return "1 value"
	}
	return humanize.Comma(count) + " values"
}

func (in *inspector) tensorTable(tensors []analysis.Tensor) *table {
	t := &table{
		header: []string{"tensor", "count", "type", "shape", "size", "quantization", "dimensions", "chunks", "shards", "codec", "fill"},
		right:  []int{1, 4},
		indent: "  ",
	}
	for _, group := range foldLayers(tensors, in.rowKey) {
		first := group[0]
		count := ""
		if len(group) > 1 {
			names := make([]string, len(group))
			for i, member := range group {
				names[i] = member.Name
			}
			first.Name = foldedName(names)
			count = strconv.Itoa(len(group))
		}
		t.add(plain, first.Name, count, first.Type.String(), first.Shape.String(), formatBytes(first.Bytes), first.Quantization,
			dimensionsCell(first.Dimensions), shapeCell(first.Chunks), shapeCell(first.Shards), first.Codec, first.FillValue)
	}
	return t
}

func dimensionsCell(names []string) string {
	if names == nil {
		return ""
	}
	return "[" + strings.Join(names, ", ") + "]"
}

func shapeCell(shape tensor.Shape) string {
	if shape == nil {
		return ""
	}
	return shape.String()
}

// rowKey returns a key that is equal for tensors that share a row of the table.
func (in *inspector) rowKey(t analysis.Tensor) string {
	if !in.all {
		t.Name = withoutNumbers(t.Name)
	}
	return fmt.Sprintf("%q %v %v %s %v", t.Name, t.Type, t.Shape, t.Quantization, t.Chunking)
}

func columnTable(columns []analysis.Column) *table {
	t := &table{header: []string{"other column", "type", "why no tensor"}, indent: "  "}
	for _, column := range columns {
		t.add(plain, column.Name, column.Type, column.Why)
	}
	return t
}

func (in *inspector) metadataTable(metadata []analysis.Entry) *table {
	t := &table{header: []string{"metadata", "value"}, indent: "  "}
	for _, entry := range metadata {
		value := entry.Value
		if short := fmt.Sprintf("%.*s", maxMetadata, value); !in.all && short != value {
			value = short + "... (" + formatBytes(int64(len(value))) + ")"
		}
		t.add(plain, entry.Key, value)
	}
	return t
}
